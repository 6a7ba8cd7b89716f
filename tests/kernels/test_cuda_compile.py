"""The Triton kernels compile for an H100. That needs no GPU."""

import importlib.util
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from tests.kernels.reference import INPUTS, evaluate, plain_case

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(importlib.util.find_spec("triton") is None, reason="needs Triton"),
]

H100_SHARED_BYTES = 227 * 1024


@pytest.fixture(scope="module")
def compiled():
    """In a process of its own, so that the stand-in for a driver reaches no other test."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _compile_only) as process:
        yield lambda *arguments: process.submit(_launched, *arguments).result()


_binaries = []


def _compile_only():
    os.environ["TRITON_INTERPRET"] = "0"
    import triton
    from triton.backends.compiler import GPUTarget

    from geoaft.kernels import cuda_sweeps

    h100 = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
    )
    triton.runtime.driver.set_active(h100)

    def record(run, *arguments, **options):
        _binaries.append(run(*arguments, **options | {"warmup": True}))

    for kernel in (cuda_sweeps.forward, cuda_sweeps.row_means, cuda_sweeps.backward):
        kernel.run = partial(record, kernel.run)


def _launched(case, wanted=INPUTS, precision="highest"):
    """(PTX, shared bytes) of each kernel that a step on `case` launches."""
    from geoaft.kernels.cuda_attention import lp_attention

    torch.set_float32_matmul_precision(precision)
    _binaries.clear()
    evaluate(lp_attention, case, wanted)
    return [(binary.asm["ptx"], binary.metadata.shared) for binary in _binaries]


def test_kernels_compile_for_hopper_with_tensor_cores_and_without_atomics(compiled):
    case = plain_case(128, 128, d=32, width=32, m=2).with_dtype(torch.bfloat16)
    mask, bias = torch.ones(1, 1, 1, 128, dtype=torch.bool), torch.zeros(1, 1, 128, 128)
    case = case.with_context(mask=mask, bias=bias, is_causal=True, dropout=0.1)
    forward, _, by_queries, by_keys = compiled(case)
    for ptx, shared_bytes in (forward, by_queries, by_keys):
        assert "wgmma" in ptx
        assert "lg2.approx" in ptx
        assert "ex2.approx" in ptx
        assert not re.search(r"\b(atom|red)\.", ptx)
        assert shared_bytes <= H100_SHARED_BYTES


def test_float32_takes_three_tf32_products_unless_torch_allows_one(compiled):
    case = plain_case(128, 128, d=16, width=16, m=1)
    [(exact, _)], [(rounded, _)] = (compiled(case, (), level) for level in ("highest", "high"))
    assert exact.count("wgmma.mma_async") == 3 * rounded.count("wgmma.mma_async") > 0
