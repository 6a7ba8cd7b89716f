"""Results need no private part of torch, no cache folder and no threading layer."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numba
import pytest
import torch
from numba.core import caching

import geoaft
from geoaft.kernels import dispatch, frozen_product
from geoaft.kernels.cpu import jit
from geoaft.kernels.cpu.jit import floats
from geoaft.training import probe
from tests.geometry.residuals import HEADS, opened
from tests.kernels.backends import needs_triton


@pytest.fixture
def patch(monkeypatch, tmp_path):
    """Features are tested anew, with no compiled code from before."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    frozen_product._has_onednn.cache_clear()
    yield monkeypatch
    frozen_product._has_onednn.cache_clear()


@pytest.mark.parametrize("family", ["lp", "hyperbolic", "mahalanobis"])
def test_without_numba_attention_takes_the_plain_path(patch, family):
    residual, found = opened({"family": family}, torch.float32), []
    inputs = torch.randn(3, 2, HEADS, 9, 6, requires_grad=True)
    for has_numba in (True, False):
        patch.setattr(dispatch, "_HAS_NUMBA", has_numba)
        out = geoaft.attention(*inputs, residual, is_causal=True)
        found.append((out, *torch.autograd.grad(out.square().sum(), inputs)))
    torch.testing.assert_close(*found, rtol=2e-4, atol=2e-4)


class Plan(NamedTuple):
    out: int


def numbered(workers):
    def number(worker, workers, plan: Plan):
        floats(plan.out)[worker] = workers

    out = torch.zeros(workers)
    jit.Kernel(number)(workers, Plan(out.data_ptr()))
    return out.tolist()


def test_only_a_call_that_compiles_says_so(patch, caplog):
    for said in (True, False):
        jit._say_compiling.cache_clear()
        caplog.clear()
        assert numbered(1) == [1]
        assert ("is compiling" in caplog.text) == said


def test_with_no_folder_for_numbas_cache_kernels_still_compile(patch):
    def refuse(self):
        raise PermissionError("read-only")

    patch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert numbered(1) == [1]


@needs_triton
def test_with_no_folder_for_tritons_cache_it_gets_a_temporary_one(patch, tmp_path):
    from geoaft.kernels.cuda.attention import _triton_cache

    patch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    assert _triton_cache.__wrapped__() is None
    (tmp_path / "file").touch()
    patch.setenv("TRITON_CACHE_DIR", str(tmp_path / "file" / "cache"))
    with _triton_cache.__wrapped__() as folder:
        assert os.environ["TRITON_CACHE_DIR"] == folder
        assert Path(folder).is_dir()


TWO_THREADS = """
from concurrent.futures import ThreadPoolExecutor
import torch
from geoaft.geometry.family import build_family

def run(u):
    torch.set_num_threads(2)
    return -build_family("l1", 2, 8, {})(u, u)

points = torch.randn(40, 2, 2, 200, 8)
with ThreadPoolExecutor(2) as pool:
    found = torch.stack(list(pool.map(run, points)))
torch.testing.assert_close(found, torch.cdist(points, points, 1))
"""


def test_two_threads_may_run_kernels_under_numbas_workqueue():
    layer = {"NUMBA_THREADING_LAYER": "workqueue", "NUMBA_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", TWO_THREADS], env=os.environ | layer, check=True)


@pytest.mark.parametrize("missing", ["_linear_pointwise", "_reorder_linear_weight"])
def test_without_onednns_operators_frozen_layers_use_torchs_product(patch, missing):
    names = {"_linear_pointwise", "_reorder_linear_weight"} - {missing}
    left = {name: getattr(torch.ops.mkldnn, name, None) for name in names}
    patch.setattr(torch.ops, "mkldnn", SimpleNamespace(**left))
    x, weight, bias = torch.randn(5, 3, requires_grad=True), torch.randn(4, 3), torch.randn(4)
    out = frozen_product.FrozenLinear(weight, bias)(x)
    torch.testing.assert_close(out, x @ weight.T + bias)
    torch.testing.assert_close(torch.autograd.grad(out.sum(), x)[0], weight.sum(0).expand(5, 3))


def test_onednn_is_used_where_the_processor_suits_it():
    is_wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    assert frozen_product._has_onednn() == (is_wide and torch.backends.mkldnn.is_available())


def test_without_the_profilers_private_record_peak_memory_is_the_same(patch):
    class Changed(probe.profile):
        def __exit__(self, *error):
            super().__exit__(*error)
            del self.kineto_results

    def work():
        for size in (1000, 3000, 2000):
            torch.ones(size).neg()

    assert probe.peak_bytes(work) == 2 * 3000 * 4
    patch.setattr(probe, "profile", Changed)
    assert probe.peak_bytes(work) == 2 * 3000 * 4


SCATTERED_MEMORY = """
import mmap
from geoaft.kernels.cpu.machine_code import INDEX, LANES, VECTOR, Function
near = [mmap.mmap(-1, 4096) for _ in range(20_000)]
gap = mmap.mmap(-1, 2**33, flags=mmap.MAP_PRIVATE, prot=0)
far = [mmap.mmap(-1, 4096) for _ in range(20_000)]
for page in near[10_000:12_000:100]:
    page.close()
    function = Function(INDEX)
    function.store(function.arguments[0], VECTOR(list(map(float, range(LANES)))))
    function.compile()
"""


def test_kernels_compile_where_free_pages_lie_gigabytes_apart_as_cuda_leaves_them():
    subprocess.run([sys.executable, "-c", SCATTERED_MEMORY], check=True)


FIRST_USE_IS_COMPILED = """
import geoaft, torch
residual, q = geoaft.GeometryResidual("dot", 2, 8, tied=True), torch.randn(1, 2, 5, 8)
step = lambda: geoaft.attention(q, q, q, residual)
found = torch.compile(step, fullgraph=True, backend="eager")()
torch.testing.assert_close(found, geoaft.attention(q, q, q, residual))
"""


@pytest.mark.slow
def test_a_compiled_function_may_be_first_to_name_attention_and_may_repeat_a_tensor():
    subprocess.run([sys.executable, "-c", FIRST_USE_IS_COMPILED], check=True)
