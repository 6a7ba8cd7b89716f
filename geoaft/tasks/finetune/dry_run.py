"""One training step's worth of a wrapped model, before a study is frozen."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from geoaft.errors import InputError
from geoaft.tasks.finetune.model import AdaptedModel
from geoaft.tasks.packing import Packed, Sequences
from geoaft.tasks.streams import global_generator

_LENGTHS, _NOISE = (7, 3, 2), 0.05


def made_up_states(width: int, device: str) -> Packed:
    states = torch.randn(sum(_LENGTHS), width, generator=torch.Generator().manual_seed(1))
    return Sequences(states, torch.tensor(_LENGTHS), device).pack(torch.arange(len(_LENGTHS)))


@torch.enable_grad()
def behaviour(build: Callable[[], AdaptedModel], packed: Packed) -> str:
    """A digest of the outputs and gradients, with the parameters moved as if by training.

    It is equal for two methods only if they would train alike.
    """
    with _unset_memory_as_nan():
        model = build()
    generator, device = torch.Generator().manual_seed(0), packed.owners.device

    def noise(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator).to(device)

    trained = {name: p for name, p in model.network.named_parameters() if p.requires_grad}
    for parameter in trained.values():
        parameter.data = parameter.data + _NOISE * noise(*parameter.shape)

    def step() -> tuple[Tensor | None, ...]:
        output = model.network(**model.inputs(packed))[0]
        loss = (output * noise(*output.shape)).sum()
        gradients = (
            torch.autograd.grad(loss, [*trained.values()], allow_unused=True) if trained else ()
        )
        return output.detach(), *gradients

    try:
        scored = step()
        global_generator(device).manual_seed(0)
        with model.training_step(with_models_dropout=False):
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
