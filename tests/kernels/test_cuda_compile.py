"""The CUDA route with no GPU: what it launches, and that this compiles for an H100."""

import os
import re
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import geoaft
from geoaft.registry import REGISTRY
from tests.kernels.backends import needs_triton, process_that, take_the_cuda_route

pytestmark = needs_triton

H100_SHARED_BYTES = 227 * 1024
_launches = []


@pytest.fixture(scope="module")
def h100():
    """In a process of its own, so that the stand-in for a driver reaches no other test."""
    with process_that(records_launches) as process:
        yield lambda function, *given, **more: process.submit(function, *given, **more).result()


def records_launches():
    os.environ["TRITON_INTERPRET"] = "0"
    import triton
    from triton.backends.compiler import GPUTarget

    driver = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
    )
    triton.runtime.driver.set_active(driver)
    run = triton.JITFunction.run

    def record(kernel, *arguments, **options):
        compiling = partial(run, kernel, *arguments, **options | {"warmup": True})
        _launches.append((kernel.__name__, compiling))

    triton.JITFunction.run = record
    take_the_cuda_route()


class _Operations(TorchDispatchMode):
    """Each that is not a view or an allocation launches a kernel."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if not (operation.is_view or re.search("empty|_unsafe_view", operation.__name__)):
            _launches.append((operation.__name__, None))
        return operation(*arguments, **options or {})


def launches(family, dtype=torch.bfloat16, width=64, m=8, key_heads=4, trains=True, **rules):
    """The names of all that a training step of attention launches. Its tensors have no data."""
    residual = geoaft.GeometryResidual(family, 4, width, m).to("meta")
    q, k, v, upstream = (
        torch.empty(2, 128, heads, width, dtype=dtype, device="meta").transpose(1, 2)
        for heads in (4, key_heads, key_heads, 4)
    )
    inputs = [x.requires_grad_() for x in (q, k, v)]
    for _ in range(2):  # the first step also makes a constant
        _launches.clear()
        with _Operations(), torch.set_grad_enabled(trains):
            out = geoaft.attention(*inputs, residual, **rules)
            if trains:
                torch.autograd.grad(out, [*inputs, *residual.parameters()], upstream)
    return [name for name, _ in _launches]


def binaries(family, precision="highest", **options):
    """(name, PTX, shared bytes) of each Triton kernel among them."""
    torch.set_float32_matmul_precision(precision)
    launches(family, **options)
    compiled = [(name, compiling()) for name, compiling in _launches if compiling]
    return [(name, binary.asm["ptx"], binary.metadata.shared) for name, binary in compiled]


def _every_rule():
    mask = torch.empty(2, 1, 1, 128, dtype=torch.bool, device="meta")
    return {"mask": mask, "is_causal": True, "dropout": 0.1}


@pytest.mark.parametrize("family", REGISTRY["family"])
def test_a_forward_and_backward_pass_launch_at_most_twelve_kernels(h100, family):
    for options in ({}, _every_rule(), {"key_heads": 2}):
        names = h100(launches, family, **options)
        assert names.count("backward") == 2
        assert len(names) <= 12, names
    assert len(h100(launches, family, trains=False)) == 3


@pytest.mark.slow
@pytest.mark.parametrize("family", ["lp", "mixed_curvature", "dynamic", "squared_l2"])
def test_kernels_compile_for_hopper_with_tensor_cores_and_without_atomics(h100, family):
    found = h100(binaries, family, width=32, m=3, key_heads=2, **_every_rule())
    for name, ptx, shared_bytes in found:
        assert ("wgmma" in ptx) == (name in ("forward", "backward", "over_tokens"))
        assert not re.search(r"\b(atom|red)\.", ptx)
        assert shared_bytes <= H100_SHARED_BYTES
    assert len(found) >= 6


@pytest.mark.slow
def test_float32_takes_three_tf32_products_unless_torch_allows_one(h100):
    options = {"dtype": torch.float32, "width": 16, "m": 1, "trains": False}
    exact, rounded = (
        h100(binaries, "dot", level, **options)[1][1] for level in ("highest", "high")
    )
    assert exact.count("wgmma.mma_async") == 3 * rounded.count("wgmma.mma_async") > 0
