"""What differs between the supported architectures: names, and how Q and K are laid out."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Projection:
    """The linear layer that yields Q or K. Its output is a row of slots, each one head wide."""

    attribute: str
    part: int = 0
    """Its place in a fused layer."""
    interleaved: bool = False
    """Whether the slots run q k v q k v …, as against q q … k k … v v."""

    def slot(self, head: int, heads: int) -> int:
        return 3 * head + self.part if self.interleaved else self.part * heads + head


@dataclass(frozen=True)
class Architecture:
    classes: tuple[str, ...]
    """The modules that call transformers' attention interface."""
    head_dim: str
    """Their attribute that holds a head's width."""
    query_key: tuple[Projection, Projection]
    cross_query_key: tuple[Projection, Projection] | None = None
    """For cross-attention, where that differs."""


def _separate(query: str, key: str) -> tuple[Projection, Projection]:
    return Projection(query), Projection(key)


def _fused(attribute: str, interleaved: bool) -> tuple[Projection, Projection]:
    return Projection(attribute, 0, interleaved), Projection(attribute, 1, interleaved)


ARCHITECTURES = {
    "bert": Architecture(
        ("BertSelfAttention", "BertCrossAttention"),
        "attention_head_size",
        _separate("query", "key"),
    ),
    "dinov2": Architecture(("Dinov2Attention",), "head_dim", _separate("q_proj", "k_proj")),
    "distilbert": Architecture(
        ("DistilBertSelfAttention",), "attention_head_size", _separate("q_lin", "k_lin")
    ),
    "gpt2": Architecture(
        ("GPT2Attention",),
        "head_dim",
        _fused("c_attn", interleaved=False),
        _separate("q_attn", "c_attn"),
    ),
    "gpt_neox": Architecture(
        ("GPTNeoXAttention",), "head_size", _fused("query_key_value", interleaved=True)
    ),
    "ijepa": Architecture(("IJepaAttention",), "head_dim", _separate("q_proj", "k_proj")),
    "llama": Architecture(("LlamaAttention",), "head_dim", _separate("q_proj", "k_proj")),
    "roberta": Architecture(
        ("RobertaSelfAttention", "RobertaCrossAttention"),
        "attention_head_size",
        _separate("query", "key"),
    ),
    "t5": Architecture(("T5Attention",), "key_value_proj_dim", _separate("q", "k")),
    "vit": Architecture(("ViTAttention",), "head_dim", _separate("q_proj", "k_proj")),
}
"""By `config.model_type`."""

CROSS_ATTENTION = {"crossattention", "EncDecAttention"}
"""A module with one of these in its path is cross-attention."""

TASK_HEADS = ("classification_head", "classifier", "pre_classifier", "qa_outputs", "score")
"""Top-level modules that start untrained on a new task."""
