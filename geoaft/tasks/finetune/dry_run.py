"""One training step's worth of a wrapped model on made-up states, before a study is frozen."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from geoaft.errors import InputError
from geoaft.methods.method import Method
from geoaft.tasks.finetune.model import AdaptedModel
from geoaft.tasks.packing import Sequences

_LENGTHS, _NOISE = (7, 3, 2), 0.05


@torch.enable_grad()
def behaviour(upper: Any, method: Method) -> str:
    """A digest of the outputs and gradients, with the parameters moved as if by training.

    It is equal for two methods only if they would train alike. It uses up `upper`, the top layers.
    """
    width, device = upper.config.hidden_size, upper.device.type
    with _unset_memory_as_nan():
        model = AdaptedModel(upper, nn.Identity(), method, torch.Generator(), None)
    generator = torch.Generator().manual_seed(0)

    def noise(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator).to(device)

    sequences = Sequences(noise(sum(_LENGTHS), width).cpu(), torch.tensor(_LENGTHS), device)
    packed = sequences.pack(torch.arange(len(_LENGTHS)))
    weights = noise(*packed.states.shape).requires_grad_()
    trained = {name: p for name, p in model.upper.named_parameters() if p.requires_grad}
    for parameter in trained.values():
        parameter.data = parameter.data + _NOISE * noise(*parameter.shape)

    def step() -> tuple[Tensor | None, ...]:
        loss = (model(packed) * weights).sum()  # the weights' gradient is the model's output
        return torch.autograd.grad(loss, [weights, *trained.values()], allow_unused=True)

    try:
        scored = step()
        with model.training_step():
            training = step()
    except Exception as error:
        raise InputError(f"it does not run on this model: {error}") from None
    output, *gradients = (tensor for tensor in scored if tensor is not None)
    if not output.isfinite().all():
        raise InputError("its output is not finite from the start; check how it is initialised")
    if trained and not any(gradient.any() for gradient in gradients):
        raise InputError("none of its parameters moves the output; check its scale")
    digest = hashlib.sha256()
    for name, *found in zip(["the output", *trained], scored, training, strict=True):
        if all(tensor is None for tensor in found):
            raise InputError(f"{name} would be counted but never train; leave its module out")
        for tensor in found:
            digest.update(b"" if tensor is None else tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


@contextmanager
def _unset_memory_as_nan() -> Iterator[None]:
    """So that a parameter which is never initialised fails every time, and not by chance."""
    mode = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode(mode or "warn")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(mode)
