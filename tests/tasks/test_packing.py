"""Sequences that share rows."""

import pytest
import torch

from geoaft.tasks.packing import Sequences


def packed(lengths):
    states = torch.arange(int(lengths.sum())).unsqueeze(1)
    return Sequences(states, lengths).pack(torch.arange(len(lengths)))


@pytest.mark.parametrize("count", [1, 2, 7, 32, 300])
def test_every_sequence_lies_whole_and_in_order_in_one_row(count):
    for _ in range(10):
        lengths = torch.randint(1, int(torch.randint(2, 60, ())), (count,))
        batch = packed(lengths)
        for owner, tokens in enumerate(torch.arange(int(lengths.sum())).split(lengths.tolist())):
            rows, columns = (batch.owners == owner).nonzero().T
            assert torch.equal(batch.states[rows, columns, 0], tokens)
            assert rows.unique().numel() == 1 and (columns.diff() == 1).all()


def test_batches_of_sentences_have_little_padding():
    batches = [packed((torch.randn(32) * 0.3).exp().mul(23).long()) for _ in range(50)]
    assert torch.cat([batch.owners.flatten() < 0 for batch in batches]).float().mean() < 0.04
