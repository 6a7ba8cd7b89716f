"""Random streams. They depend on the regime and the seed alone, so every method gets the same."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from geoaft.hashing import sha256


@dataclass(frozen=True)
class Stream:
    regime: str
    """The regime's name before its sweep, so that the values of a sweep are paired too."""
    seed: int

    def generator(self, purpose: str) -> torch.Generator:
        """A fresh generator. Different purposes are independent."""
        digest = sha256([self.regime, self.seed, purpose])
        return torch.Generator().manual_seed(int(digest[:15], 16))


def batch_orders(streams: Sequence[Stream], examples: int, batch_size: int) -> Iterator[Tensor]:
    """Endless (fits, batch) indices: each fit walks its own seed's shuffles, one after another."""
    generators = [stream.generator("order") for stream in streams]
    batch_size = min(batch_size, examples)
    waiting = torch.empty(len(streams), 0, dtype=torch.int64)
    while True:
        if waiting.shape[1] < batch_size:
            shuffles = [torch.randperm(examples, generator=generator) for generator in generators]
            waiting = torch.cat([waiting, torch.stack(shuffles)], 1)
        yield waiting[:, :batch_size]
        waiting = waiting[:, batch_size:]


def global_generator(device: torch.device) -> torch.Generator:
    """What dropout draws from on this device. Seeding it alone is far quicker than seeding all."""
    return (
        torch.cuda.default_generators[device.index]
        if device.type == "cuda"
        else torch.default_generator
    )
