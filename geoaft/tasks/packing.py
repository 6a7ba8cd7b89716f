"""Batches of sequences with almost no padding: short ones share a row, behind a mask."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

Pooling = Literal["mean", "first"]

_ROW_TO_LONGEST = 1.5
"""Longer rows fill better, but attention costs the square of their length."""
_FULL_ENOUGH, _TRIES = 0.97, 4
"""The share of real tokens at which the search for a row length stops, and its most tries."""
_TOKENS_AT_ONCE = {"cpu": 1024, "cuda": 32768}


@dataclass(frozen=True)
class Packed:
    """Each tensor starts (rows, length)."""

    states: Any
    """What enters the top layers or, for a whole model, the dictionary of its inputs."""
    owners: Tensor
    """Which of the batch's sequences a token belongs to, or −1 for padding."""
    positions: Tensor
    sources: Tensor
    """Each token's index in the sequences that it was taken from."""
    sequences: int
    is_plain: bool
    """Whether each row is exactly one sequence."""

    def mask(self, is_causal: bool) -> Tensor | None:
        if self.is_plain:
            return None
        owners = self.owners.unsqueeze(1)
        mask = (owners.unsqueeze(-1) == owners.unsqueeze(-2)) & (owners >= 0).unsqueeze(-2)
        return mask.tril() if is_causal else mask

    def pool(self, states: Tensor, pooling: Pooling) -> Tensor:
        """(rows, length, width) → (sequences, width)."""
        if self.is_plain:
            return states.mean(1) if pooling == "mean" else states[:, 0]
        members = self.owners.flatten() == torch.arange(self.sequences).to(states.device)[:, None]
        if pooling == "first":
            members &= self.positions.flatten() == 0
        return (members / members.sum(1, keepdim=True)) @ states.flatten(0, 1)


@dataclass(frozen=True)
class Sequences:
    states: Any  # (tokens, width), one sequence after another
    lengths: Tensor
    device: str = "cpu"

    def __len__(self) -> int:
        return len(self.lengths)

    def pack(self, chosen: Tensor) -> Packed:
        lengths = self.lengths[chosen].numpy()
        rows, columns = _places(lengths.tolist())
        owners = np.repeat(np.arange(len(lengths)), lengths)
        positions = np.arange(len(owners)) - (lengths.cumsum() - lengths)[owners]
        table = np.zeros((3, rows.max() + 1, (columns + lengths).max()), np.int64)
        table[0] = -1
        sources = self._starts[chosen].numpy()[owners] + positions
        table[:, rows[owners], columns[owners] + positions] = owners, positions, sources
        index = torch.from_numpy(table)
        states = self.states.index_select(0, index[2].flatten()).view(*table.shape[1:], -1)
        is_plain = bool(lengths.min() == table.shape[2])
        owned, placed, taken = index.to(self.device)
        return Packed(states.to(self.device), owned, placed, taken, len(lengths), is_plain)

    def chunks(self) -> Iterator[tuple[Tensor, Packed]]:
        """Every sequence once, as indices and their batch."""
        for chosen in similar_lengths(self.lengths, self.device):
            yield chosen, self.pack(chosen)

    @cached_property
    def _starts(self) -> Tensor:
        return self.lengths.cumsum(0) - self.lengths


class PaddedSequences(Sequences):
    """For a whole model, a sequence in each row. `states` is a function from indices to inputs."""

    def pack(self, chosen: Tensor) -> Packed:
        lengths, inputs = self.lengths[chosen], self.states(chosen.tolist())
        positions = torch.arange(int(lengths.max())).expand(len(chosen), -1)
        is_real = positions < lengths.unsqueeze(1)
        owners = torch.arange(len(chosen)).unsqueeze(1).where(is_real, -1)
        sources = (self._starts[chosen].unsqueeze(1) + positions) * is_real
        moved = {k: v.to(self.device) if torch.is_tensor(v) else v for k, v in inputs.items()}
        owned, placed, taken = torch.stack([owners, positions, sources]).to(self.device)
        return Packed(moved, owned, placed, taken, len(chosen), bool(is_real.all()))


def similar_lengths(lengths: Tensor, device: str) -> Iterator[Tensor]:
    """All the indices, in batches that need little padding and suit the device."""
    order = lengths.argsort(descending=True, stable=True)
    while len(order):
        count = max(1, _TOKENS_AT_ONCE[device] // int(lengths[order[0]]))
        yield order[:count]
        order = order[count:]


def _places(lengths: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Each sequence's row and first column, for the row length that leaves the least padding."""
    places, longest, tokens = np.zeros((2, len(lengths)), np.int64), max(lengths), sum(lengths)
    if tokens >= _FULL_ENOUGH * longest * len(lengths):
        return np.arange(len(lengths)), places[1]
    tried = []
    for count in range(math.ceil(tokens / (_ROW_TO_LONGEST * longest)), 0, -1)[:_TRIES]:
        room = max(longest, math.ceil(tokens / count / (_FULL_ENOUGH + 1) * 2))
        rows = _filled(lengths, room)
        tried.append((len(rows) * room, rows))
        if tokens >= _FULL_ENOUGH * len(rows) * room:
            break
    for number, row in enumerate(min(tried)[1]):
        places[0, row], places[1, row] = number, [0, *accumulate(lengths[n] for n in row[:-1])]
    return places[0], places[1]


def _filled(lengths: list[int], room: int) -> list[list[int]]:
    """Each row takes the longest sequence left, and then those that fill it best, long ones first."""
    left, rows = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True), []
    while left:
        row = [left.pop(0)]
        free = room - lengths[row[0]]
        sums = [1]  # bit s of sums[n]: whether some of the first n that are left add up to s
        for sequence in left:
            if sums[-1] >> free:
                break
            sums.append((sums[-1] | sums[-1] << lengths[sequence]) & (2 << free) - 1)
        wanted = sums[-1].bit_length() - 1
        for n in reversed(range(len(sums) - 1)):
            if not sums[n] >> wanted & 1:
                row.append(left.pop(n))
                wanted -= lengths[row[-1]]
        rows.append(row)
    return rows
