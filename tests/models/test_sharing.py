"""Geometry that heads or layers share, and a router compiled inside a model."""

import copy

import pytest
import torch
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.testing._internal.distributed.fake_pg import FakeStore

import geoaft
from geoaft.errors import InputError
from geoaft.models.adapter import adapters
from tests.models import tiny
from tests.models.tiny import HEAD_DIM, HEADS, assert_differ, assert_same, inputs, tokens


@pytest.mark.parametrize("layers", [False, True])
@pytest.mark.parametrize("heads", [False, True])
def test_shared_geometry_is_counted_trained_copied_and_saved_once(heads, layers, tmp_path):
    model = tiny.trained(tiny.build("llama"), dim=3, share_heads=heads, share_layers=layers)
    batch, depth = inputs(model), len(adapters(model))
    geometries = (1 if heads else HEADS) * (1 if layers else depth)
    parameters = tiny.adapter_parameters(model).values()
    assert sum(p.numel() for p in parameters) == geometries * (2 * 3 * HEAD_DIM + 1) + depth * HEADS
    tiny.loss(model, batch).backward()
    assert all(p.grad.any() for p in parameters)

    expected, twin = tokens(model, batch), copy.deepcopy(model)
    model.save_pretrained(tmp_path)
    assert_differ(tokens(tiny.disturb(model), batch), expected)
    assert torch.equal(tokens(twin, batch), expected)
    assert torch.equal(tokens(geoaft.load_adapter(tiny.build("llama"), tmp_path), batch), expected)


def test_a_compiled_router_keeps_what_one_operator_did_and_reloads_compiled(tmp_path):
    model = tiny.attached(tiny.build("gpt2"), kind="router")
    batch = inputs(model, "left")
    start = tokens(model, batch)
    for adapter in adapters(model):
        adapter.term.router.output.data[:, 2, -1] = 30
    mixed = tokens(model, batch)
    geoaft.save_adapter(geoaft.compile_router(model, batch), tmp_path)
    loaded = geoaft.load_adapter(tiny.build("gpt2"), tmp_path)
    assert all(adapter.term.choice.tolist() == [2] * HEADS for adapter in adapters(loaded))
    assert_same(tokens(loaded, batch), mixed)
    assert_differ(mixed, start)
    with pytest.raises(InputError, match="this model has no router"):
        geoaft.compile_router(tiny.attached(tiny.build("gpt2")), batch)


def test_shared_layers_train_under_ddp_with_reentrant_checkpoints():
    plain, model = (tiny.trained(tiny.build("llama"), share_layers=True).train() for _ in range(2))
    model.activation_checkpointing_enable({"use_reentrant": True})
    batch = inputs(model) | {"labels": inputs(model)["input_ids"], "use_cache": False}
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    try:
        parallel = torch.nn.parallel.DistributedDataParallel(model)
        parallel.register_comm_hook(None, noop_hook)  # one process has nothing to exchange
        for each in (plain, parallel) * 2:
            each(**batch).loss.backward()
    finally:
        torch.distributed.destroy_process_group()
    assert_same(*([p.grad for p in tiny.adapter_parameters(m).values()] for m in (model, plain)))
