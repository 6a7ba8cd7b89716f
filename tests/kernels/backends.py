"""Where a kernel runs: on the CPU, on a GPU, or in Triton's interpreter."""

import importlib.util
import multiprocessing
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import pytest
import torch

HAS_GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
needs_triton = pytest.mark.skipif(importlib.util.find_spec("triton") is None, reason="needs Triton")


@dataclass(frozen=True)
class Backend:
    device: str = "cpu"
    process: ProcessPoolExecutor | None = None

    def call(self, function, *arguments):
        """function(device, *arguments), in the process where the kernels run."""
        if self.process is None:
            return function(self.device, *arguments)
        return self.process.submit(function, self.device, *arguments).result()


def process_that(starts):
    """Triton picks its interpreter when it is first imported, which torch may have done already."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), starts)


def take_the_cuda_route():
    """For tensors on any device."""
    from geoaft.kernels import bounds, dispatch, fused
    from geoaft.kernels.cuda import attention

    dispatch.runs_triton = bounds.runs_triton = lambda tensor: True
    fused.kernels_for, fused.for_kernels = lambda tensor: attention, lambda tensor: tensor


def interprets():
    os.environ["TRITON_INTERPRET"] = "1"
    warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's remarks on each inf and NaN
    _teach_the_interpreter_bfloat16()
    take_the_cuda_route()


def _teach_the_interpreter_bfloat16():
    """It multiplies the bits as integers, and truncates where a GPU rounds."""
    import triton.language as tl
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    dot, cast = InterpreterBuilder.create_dot, InterpreterBuilder.cast_impl

    def rounding_cast(builder, x, to):
        if to.scalar != tl.bfloat16:
            return cast(builder, x, to)
        return TensorHandle(torch.tensor(x.data).bfloat16().view(torch.uint16).numpy(), to.scalar)

    def widening_dot(builder, a, b, *rest):
        return dot(builder, cast(builder, a, tl.float32), cast(builder, b, tl.float32), *rest)

    InterpreterBuilder.create_dot, InterpreterBuilder.cast_impl = widening_dot, rounding_cast
