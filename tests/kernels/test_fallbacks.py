"""Results need no private part of torch or numba, no cache folder and no threading layer."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numba
import pytest
import torch
from numba.core import caching, cgutils
from numba.core.dispatcher import Dispatcher

import geoaft
from geoaft.kernels import cpu_jit, cpu_simd, dispatch, frozen_product
from geoaft.training import probe
from tests.geometry.residuals import HEADS, opened


@pytest.fixture
def patch(monkeypatch, tmp_path):
    """Features are tested anew, with no compiled code from before."""
    tests = (dispatch._numba_runs, dispatch._triton_cache, frozen_product._has_onednn)

    def forget():
        sys.modules.pop("geoaft.kernels.cpu_support", None)
        for test in tests:
            test.cache_clear()

    dispatch._numba_runs()  # so that the real kernels are defined by an intact numba
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    forget()
    yield monkeypatch
    forget()


def without_the_nrt_option(patch):
    def njit(*arguments, njit=numba.njit, **options):
        if "_nrt" in options:
            raise KeyError("Unrecognized options: {'_nrt'}")
        return njit(*arguments, **options)

    patch.setattr(numba, "njit", njit)


def without_a_helper(name, patch):
    """Only for our code: numba's own still needs it."""
    left = {key: value for key, value in vars(cgutils).items() if key != name}
    patch.setattr(cpu_simd, "cgutils", SimpleNamespace(**left))


REMOVALS = {
    "_nrt": without_the_nrt_option,
    "unpack_tuple": partial(without_a_helper, "unpack_tuple"),
    "get_item_pointer": partial(without_a_helper, "get_item_pointer"),
    "get_or_insert_function": partial(without_a_helper, "get_or_insert_function"),
    "get_overload": lambda patch: patch.setattr(Dispatcher, "get_overload", None),
    "from_types": lambda patch: patch.delattr(numba.types.BaseTuple, "from_types"),
    "an import": lambda patch: patch.setitem(sys.modules, "geoaft.kernels.cpu_simd", None),
}


@pytest.mark.parametrize("feature", REMOVALS)
def test_without_a_part_of_numba_attention_takes_the_plain_path(patch, feature):
    REMOVALS[feature](patch)
    with pytest.warns(UserWarning, match="plain PyTorch"):
        assert dispatch.lp_distance_for(torch.zeros(1)) is None
    for family in ("lp", "hyperbolic"):
        tensors, found = torch.randn(3, 2, HEADS, 9, 6), []
        residual = opened({"family": family}, torch.float32)
        for dtype in (torch.float32, torch.float64):
            inputs = tensors.to(dtype).requires_grad_()
            out = geoaft.attention(*inputs, residual.to(dtype), is_causal=True)
            found.append(
                [x.float() for x in (out, *torch.autograd.grad(out.square().sum(), inputs))]
            )
        torch.testing.assert_close(*found, rtol=2e-4, atol=2e-4)


def test_with_no_folder_for_numbas_cache_kernels_still_compile(patch):
    def refuse(self):
        raise PermissionError("read-only")

    patch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert dispatch._numba_runs()


def test_with_no_folder_for_tritons_cache_it_gets_a_temporary_one(patch, tmp_path):
    patch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    assert dispatch._triton_cache.__wrapped__() is None
    (tmp_path / "file").touch()
    patch.setenv("TRITON_CACHE_DIR", str(tmp_path / "file" / "cache"))
    with dispatch._triton_cache() as folder:
        assert os.environ["TRITON_CACHE_DIR"] == folder
        assert Path(folder).is_dir()


def _number(worker, workers, out):
    out[worker] = workers


def test_without_numbas_parallel_loops_every_worker_still_runs(patch):
    patch.delattr(numba, "prange")
    patch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)
    patch.setattr(cpu_jit, "_has_safe_threads", lambda: True)
    torch.set_num_threads(2)
    cpu_jit.Kernel(_number)(10**6, out := torch.zeros(2))
    assert out.tolist() == [2, 2]


TWO_THREADS = """
from concurrent.futures import ThreadPoolExecutor
import torch
from geoaft.kernels.cpu_distance import lp_distance

def run(u):
    torch.set_num_threads(2)
    return lp_distance(u, u, torch.ones(2))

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
