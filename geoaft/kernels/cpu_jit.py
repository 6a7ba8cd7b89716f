"""How CPU kernels are compiled, cached and launched."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import torch

Array = Any
"""A NumPy array inside compiled code. Vector loads need its last axis to be contiguous."""

# Numba checks only the file that defines a cached kernel, not the files of what it inlines.
_SOURCES = sorted(Path(__file__).parent.glob("cpu_*.py"))
_VERSION = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()[:12]

_PAIRS_PER_THREAD = 4096  # with fewer, waking a thread costs more than it saves
_work: Any = None  # stands for the kernel in `_on_threads`


def inline(function: Callable[..., Any]) -> Any:
    """A piece of a kernel. It allocates nothing, so it needs no reference counts."""
    return numba.njit(forceinline=True, error_model="numpy", _nrt=False)(function)


def subroutine(function: Callable[..., Any]) -> Any:
    """Like `inline`, for a piece too large to copy to each place that calls it."""
    return numba.njit(error_model="numpy", _nrt=False)(function)


class Kernel:
    """A kernel `f(worker, workers, ...)`, whose workers each take their own share of the heads.

    It is compiled on first use, cached on disk if it can be, and run on as many threads as torch
    uses. No two workers write to one place, so results do not depend on the number of threads.
    Callers must pass the same dtypes every time: the first call fixes them.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function
        self.signature: Any = None

    def __call__(self, pairs: int, *arguments: Any) -> None:
        """Run on tensors, numbers and named tuples of them. `pairs` of tokens size the team."""
        values = [_plain(argument) for argument in arguments]
        self.signature = self.signature or tuple(map(_any_strides, values))
        threads = torch.get_num_threads()
        workers = min(threads, pairs // _PAIRS_PER_THREAD, numba.config.NUMBA_NUM_THREADS)
        if workers <= 1:
            self._alone(0, 1, *values)
        elif (launch := self._on_team) is None:
            with ThreadPoolExecutor(workers) as pool:
                shares = [pool.submit(self._alone, n, workers, *values) for n in range(workers)]
            for share in shares:
                share.result()
        else:
            before = numba.get_num_threads()
            numba.set_num_threads(workers)  # or every core would wake, and spin
            try:
                launch(workers, tuple(values))
            finally:
                numba.set_num_threads(before)

    @cached_property
    def _serial(self) -> Any:
        signature = (numba.intp, numba.intp, *self.signature)
        return _compile(self.function, self.function.__name__, signature)

    @cached_property
    def _alone(self) -> Any:
        return _entry(self._serial)

    @cached_property
    def _on_team(self) -> Any:
        """The kernel on numba's own threads, or None if they cannot be used."""
        if not _has_safe_threads():
            return None
        # A closure over the kernel would miss the disk cache in every process; a global does not.
        bound = FunctionType(_on_threads.__code__, globals() | {"_work": self._serial})
        name = f"{self.function.__module__}.{self.function.__name__}"
        signature = (numba.intp, numba.types.Tuple(self.signature))
        try:
            return _entry(_compile(bound, name, signature, parallel=True))
        except Exception:  # what a parallel loop may capture varies between releases
            return None


@cache
def _has_safe_threads() -> bool:
    """The `workqueue` layer aborts the process if two threads enter it, for anyone's kernel."""
    threads = torch.get_num_threads()
    try:
        numba.get_num_threads()  # this chooses the layer
        return bool(numba.threading_layer() != "workqueue")
    except ValueError:  # the layer that was asked for is not installed
        return False
    finally:
        torch.set_num_threads(threads)  # numba's start-up resets the OpenMP pool that the two share


def _entry(dispatcher: Any) -> Any:
    """The one compiled version. Dispatch would refuse contiguous arrays inside a named tuple."""
    return dispatcher.get_overload(dispatcher.signatures[0])


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value)(*map(_plain, value))
    return value.numpy(force=True) if isinstance(value, torch.Tensor) else value


def _any_strides(value: Any) -> Any:
    if isinstance(value, tuple):
        return numba.types.BaseTuple.from_types([*map(_any_strides, value)], type(value))
    kind = numba.typeof(value)
    return kind.copy(layout="A") if isinstance(kind, numba.types.Array) else kind


def _compile(function: Any, name: str, signature: Any, **options: Any) -> Any:
    function.__qualname__ = f"{name}_{_VERSION}"  # the name of its cache file
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(signature, cache=True, **options)(function)
    except (OSError, RuntimeError):  # no folder takes the cache, so each process compiles
        return numba.njit(signature, **options)(function)


def _on_threads(workers: int, values: Any) -> None:
    box = [values]  # a parallel loop cannot capture nested tuples
    for worker in numba.prange(workers):
        _work(numba.intp(worker), workers, *box[0])


def rows_contiguous(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor itself if its last axis is contiguous, and otherwise a copy whose axis is."""
    return tensor if tensor.stride(-1) == 1 or tensor.shape[-1] == 1 else tensor.contiguous()
