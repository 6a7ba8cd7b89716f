"""Trying a study's shortcuts on a few tokens, to see that they compute what the model does."""

from functools import partial
from inspect import signature
from typing import Any

import torch
from torch import Tensor, nn

from geoaft.errors import InputError
from geoaft.kernels.frozen_product import FrozenLinear
from geoaft.models.cutting import sharing_weights, top_layers, watch_entry

_LENGTHS = (7, 4)
_TOLERANCE = 1e-3
"""Of the states' norm."""
_WINDOWS = ("sliding_window", "attention_chunk_size", "window_size")


@torch.no_grad()
def can_pack(whole: Any, layers: int) -> bool:
    """Whether texts may share a row in the top layers. Refuse a model that cannot be cut at all."""
    model = _for_few_tokens(sharing_weights(whole))
    entering: list[Tensor] = []
    watch_entry(model, layers, entering.append)
    if whole.main_input_name == "pixel_values":
        expected, inputs = _image(model, entering)
    else:
        expected, inputs = _texts(model, entering)
    # A packed row's mask takes the place of the model's own, and a short text shows no window.
    has_windows = any(getattr(whole.config, name, None) for name in _WINDOWS)
    cause = "its top layers alone give other states than the whole model"
    for packs in (False,) if has_windows else (True, False):
        upper = _for_few_tokens(top_layers(whole, layers, packs))
        if upper.entry.is_causal and "attention_mask" in inputs:
            inputs["attention_mask"] = inputs["attention_mask"].tril()
        try:
            if _agree(upper(**inputs).last_hidden_state, expected):
                return packs
        except Exception as error:  # the model's own code, on inputs that it may not expect
            cause = f"its top layers do not run alone ({error!r})"
    raise InputError(f"{cause}, so they cannot be cached; give the regime `cache: false`", "model")


@torch.no_grad()
def output_layer(language_model: Any) -> tuple[float, Tensor | None]:
    """The s and b with which the logits are s · W · (last states) + b, for the output matrix W."""
    model, ids = sharing_weights(language_model), _ids(language_model, 2)
    layer, read = model.get_output_embeddings(), []

    def replace(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        read.append(inputs[0])
        read.append(torch.linspace(-99, 99, output.numel()).view_as(output))
        return read[1].clone()

    layer.register_forward_hook(replace)
    logits, states = model(ids).logits, model.base_model(ids).last_hidden_state
    before = _ratio(read[0], states) if read else None
    after = _ratio(logits, read[1]) if read else None
    if before is None or after is None:
        raise InputError(
            "its logits are not linear in its last states, as when they are soft-capped; "
            "give the regime `cache: false`",
            "model",
        )
    return before * after, None if layer.bias is None else layer.bias.data * after


def _texts(model: Any, entering: list[Tensor]) -> tuple[Tensor, dict[str, Any]]:
    """Each text's states when it runs alone, and one packed row from a padded batch."""
    ids = _ids(model, sum(_LENGTHS))[0].split(_LENGTHS)
    expected = torch.cat([model(input_ids=text[None]).last_hidden_state for text in ids], 1)
    padded = nn.utils.rnn.pad_sequence(list(ids), batch_first=True)
    model(input_ids=padded, attention_mask=(real := padded > 0).long())
    owners, positions = real.nonzero().T[:, None]
    return expected, {
        "inputs_embeds": entering[-1][real][None],
        "attention_mask": (owners == owners.T)[None, None],
        "position_ids": positions,
        "owners": owners,
    }


def _image(model: Any, entering: list[Tensor]) -> tuple[Tensor, dict[str, Any]]:
    config = model.config
    side, options = config.image_size, image_options(model)
    if options or "dinov2" in config.model_type:  # these take any size
        side = 2 * config.patch_size
    pixels = torch.randn(1, 3, side, side, generator=torch.Generator().manual_seed(0))
    expected = model(pixel_values=pixels.to(model.device), **options).last_hidden_state
    return expected, {"pixel_values": entering[-1]}


def image_options(model: Any) -> dict[str, bool]:
    """What lets a model read images of another size than it was trained on."""
    key = "interpolate_pos_encoding"
    return {key: True} if key in signature(model.forward).parameters else {}


def _ids(model: Any, count: int) -> Tensor:
    """(1, count), from the middle of the vocabulary, where no token is special."""
    middle: int = model.get_input_embeddings().weight.shape[0] // 2
    return (middle + torch.arange(count, device=model.device) % middle)[None]


def _for_few_tokens(model: Any) -> Any:
    """Laying out the weights for fast products would take longer than these few passes."""
    for module in model.modules():
        if isinstance(module, FrozenLinear):
            vars(module)["forward"] = partial(nn.Linear.forward, module)
    return model


def _ratio(actual: Tensor, base: Tensor) -> float | None:
    if actual.shape != base.shape:
        return None
    ratio = float((actual * base).sum() / (base * base).sum())
    return ratio if _agree(actual, ratio * base) else None


def _agree(actual: Tensor, expected: Tensor) -> bool:
    return bool((actual - expected).norm() <= _TOLERANCE * expected.norm())
