"""Texts and images through a backbone's frozen layers."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
lazy from PIL import Image

from geoaft.errors import InputError
from geoaft.tasks.caching import Tensors
from geoaft.tasks.packing import Pooling, similar_lengths
lazy from geoaft.models.backbone import Backbone
lazy from geoaft.models.narrowing import Moments
lazy from geoaft.models.sites import find_sites

MAX_BYTES = 2**34
"""Of one split's states."""

_EXTRA_TOKENS = ("class_embedding", "cls_token", "distillation_token", "register_tokens")

Tokens = dict[str, list[list[int]]]
"""A tokenizer's output, unpadded."""


class Inputs:
    """Sequences for a model, with the number of states that each gives."""

    lengths: Tensor

    def batch(self, chosen: list[int]) -> dict[str, Any]:
        raise NotImplementedError


class TokenInputs(Inputs):
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.lengths = torch.tensor([len(ids) for ids in tokens["input_ids"]])

    @classmethod
    def of(cls, backbone: Backbone, texts: np.ndarray, max_tokens: int) -> TokenInputs:
        """`texts` is (examples,), or (examples, 2) for pairs."""
        tokenizer = backbone.tokenizer
        columns = texts.reshape(len(texts), -1).T.tolist()
        tokens = dict(tokenizer(*columns, truncation=True, max_length=max_tokens))
        tokens.pop("attention_mask", None)
        for key, rows in tokens.items():  # a decoder's tokenizer gives an empty text no token
            tokens[key] = [
                row or [(key == "input_ids" and tokenizer.eos_token_id) or 0] for row in rows
            ]
        return cls(tokens)

    def batch(self, chosen: list[int]) -> dict[str, Any]:
        padded = {
            key: pad_sequence([torch.tensor(rows[n]) for n in chosen], batch_first=True)
            for key, rows in self.tokens.items()
        }
        return padded | {"attention_mask": _real(self.lengths[chosen]).long()}


class ImageInputs(Inputs):
    """Resized to a square, with no crop, and normalised as the model's processor would."""

    def __init__(self, backbone: Backbone, images: Any, rows: Sequence[int], size: int) -> None:
        self.images, self.rows, self.size = images, rows, size
        settings = backbone.image_settings
        self.mean, self.sd = (torch.tensor(settings[key]) for key in ("image_mean", "image_std"))
        self.options = backbone.image_options
        own = backbone.blank.embeddings.named_parameters(recurse=False)
        width = backbone.config.hidden_size
        extra = sum(value.numel() // width for name, value in own if name in _EXTRA_TOKENS)
        tokens = (size // backbone.config.patch_size) ** 2 + extra
        self.lengths = torch.full((len(rows),), tokens)

    def batch(self, chosen: list[int]) -> dict[str, Any]:
        pixels = resized([self.images[self.rows[n]] for n in chosen], self.size, "RGB")
        return {"pixel_values": ((pixels - self.mean) / self.sd).permute(0, 3, 1, 2)} | self.options


def resized(images: Sequence[np.ndarray], size: int, mode: str) -> Tensor:
    """(images, size, size) or with 3 channels last, from 0 to 1."""
    opened = (Image.fromarray(image).convert(mode) for image in images)
    squares = [np.asarray(image.resize((size, size), Image.Resampling.BICUBIC)) for image in opened]
    return torch.from_numpy(np.stack(squares)) / 255


def refuse_too_many(backbone: Backbone, most: int, count: Callable[[], int]) -> None:
    """A split's tokens are counted only if there may be too many: there are at `most` so many."""
    each = 4 * backbone.config.hidden_size
    if most * each > MAX_BYTES and (size := count() * each) > MAX_BYTES:
        raise InputError(
            f"a split's states would take {size / 2**30:.0f} GiB, and the limit is "
            f"{MAX_BYTES // 2**30}; use fewer examples, tokens or pixels"
        )


def lower_states(backbone: Backbone, inputs: Inputs, layers: int) -> Tensors:
    """What `Sequences` holds, below the top `layers` layers."""
    shape = (int(inputs.lengths.sum()), backbone.config.hidden_size)
    states, starts = torch.empty(shape), inputs.lengths.cumsum(0) - inputs.lengths
    for chosen, batch, real in _batches(backbone, inputs, layers):
        states[(starts[chosen, None] + torch.arange(real.shape[1]))[real]] = batch[real]
    return {"states": states, "lengths": inputs.lengths}


def embeddings(backbone: Backbone, inputs: Inputs, pooling: Pooling) -> Tensor:
    """The model's pooled outputs, with unit length."""
    pooled = torch.empty(len(inputs.lengths), backbone.config.hidden_size)
    for chosen, batch, real in _batches(backbone, inputs, 0):
        pooled[chosen] = batch[:, 0] if pooling == "first" else (batch * real[..., None]).sum(1)
    return torch.nn.functional.normalize(pooled)


def principal_directions(loading: Sequence[Any], inputs: Inputs, count: int) -> Tensors:
    """Of each head's queries and keys, in the uncut model that `Backbone(*loading)` is."""
    backbone = Backbone(*loading, narrows=lambda: moments)  # type: ignore[misc]
    moments: list[Moments] = [Moments() for _ in find_sites(backbone.blank)]
    for chosen in similar_lengths(inputs.lengths, backbone.device):
        for each in moments:
            each.real = _real(inputs.lengths[chosen])
        backbone.lower(inputs.batch(chosen.tolist()), 0)
    found = [each.principal(count) for each in moments]
    return {side: torch.stack([each[side] for each in found]) for side in found[0]}


def _batches(
    backbone: Backbone, inputs: Inputs, layers: int
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    def run(chosen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        batch = backbone.lower(inputs.batch(chosen.tolist()), layers)
        if batch.shape[:2] != (real := _real(inputs.lengths[chosen])).shape:
            raise InputError("does not give one state for each token or patch", "model")
        return chosen, batch, real

    batches = similar_lengths(inputs.lengths, backbone.device)
    yield from map(run, islice(batches, 1))  # the model sets itself up in its first pass
    if backbone.workers == 1:
        yield from map(run, batches)
        return
    as_this_thread = partial(torch.set_num_threads, torch.get_num_threads())
    with ThreadPoolExecutor(backbone.workers, initializer=as_this_thread) as pool:
        yield from pool.map(run, batches)


def _real(lengths: Tensor) -> Tensor:
    return torch.arange(int(lengths.max())) < lengths.unsqueeze(1)
