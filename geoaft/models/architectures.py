"""What cannot be discovered about an architecture: its words for things, and fused layouts."""

HEAD_DIM = ("qk_head_dim", "head_dim", "attention_head_size", "head_size", "key_value_proj_dim")
"""An attention module's attributes that may hold the width of a head's queries and keys."""

HEADS = ("num_heads", "num_attention_heads", "n_heads")
"""Its attributes, or its config's, that may hold the number of query heads."""

SEPARATE = (
    ("q_proj", "k_proj", "v_proj"),
    ("query", "key", "value"),
    ("q", "k", "v"),
    ("q_lin", "k_lin", "v_lin"),
    ("linear_q", "linear_k", "linear_v"),
    ("Wq", "Wk", "Wv"),
)
"""The names of separate Q, K and V layers."""

FUSED = {
    "GPT2Attention": "c_attn",
    "ModernBertAttention": "Wqkv",
    "Phi3Attention": "qkv_proj",
}
"""By class, the one layer whose heads run q q … k k … v v."""

INTERLEAVED = {"GPTNeoXAttention": "query_key_value", "PersimmonAttention": "query_key_value"}
"""By class, the one layer whose heads run q k v q k v …."""

FUSED_CROSS = {"GPT2Attention": ("q_attn", "c_attn")}
"""By class, cross-attention's Q layer, and the one whose heads run k k … v v."""

CROSS_ATTENTION = ("crossatt", "encdecatt", "encoderattn", "encoderdecoderatt")
"""Cross-attention has one of these in its path or class, ignoring case and underscores."""

OVER_LAYERS = "AttentionResidual"
"""A class whose name ends so attends to one token's states in earlier layers, not to tokens."""

CAUSAL_TOWERS = {
    "aimv2_text_model",
    "clip_text_model",
    "clipseg_text_model",
    "doge",
    "gemma",
    "gemma2",
    "metaclip_2_text_model",
    "owlv2_text_model",
    "owlvit_text_model",
}
"""Model types whose attention modules are causal, and may not say so."""

TASK_HEADS = ("classification_head", "classifier", "pre_classifier", "qa_outputs", "score")
"""Top-level modules that start untrained on a new task."""
