"""Batches of sequences with almost no padding: short ones share a row, behind a mask."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

Pooling = Literal["mean", "first"]

_ROW_TO_LONGEST = 1.5
"""Longer rows fill better, but attention costs the square of their length."""
_FULL_ENOUGH, _ROWS_TRIED = 0.98, 16
"""When swapping stops: at this share of real tokens, or if so many rows offer no swap."""
_TOKENS_AT_ONCE = {"cpu": 1024, "cuda": 32768}
_Row = tuple[int, list[int]]
"""Its number of tokens, and its sequences."""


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
    """Each sequence's row and first column. The longest left goes to the emptiest row."""
    if sum(lengths) > 0.9 * max(lengths) * len(lengths):
        return np.arange(len(lengths)), np.zeros(len(lengths), np.int64)
    count = math.ceil(sum(lengths) / (_ROW_TO_LONGEST * max(lengths)))
    rows: list[_Row] = [(0, []) for _ in range(count)]
    for sequence in sorted(range(len(lengths)), key=lambda n: -lengths[n]):
        filled, members = rows[0]
        heapq.heapreplace(rows, (filled + lengths[sequence], [*members, sequence]))
    rows.sort()
    while rows[-1][0] * count * _FULL_ENOUGH > sum(lengths) and _shorten_last(rows, lengths):
        rows.sort()
    places = [(0, 0)] * len(lengths)
    for row, (filled, members) in enumerate(rows):
        for sequence in members:
            filled -= lengths[sequence]
            places[sequence] = row, filled
    table = np.array(places)
    return table[:, 0], table[:, 1]


def _shorten_last(rows: list[_Row], lengths: list[int]) -> bool:
    """Swap a sequence of the fullest row with a shorter one, in the emptiest row that can."""
    most, ours = rows[-1]
    for row, (filled, theirs) in enumerate(rows[:_ROWS_TRIED]):
        swaps = [
            (abs(most - filled - 2 * change), change, a, b)
            for a, b in product(ours, theirs)
            if 0 < (change := lengths[a] - lengths[b]) < most - filled
        ]
        if swaps:
            _, change, a, b = min(swaps)
            ours[ours.index(a)], theirs[theirs.index(b)] = b, a
            rows[-1], rows[row] = (most - change, ours), (filled + change, theirs)
            return True
    return False
