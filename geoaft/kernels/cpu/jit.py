"""How numba's part of the kernels is compiled, cached and launched."""

import hashlib
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from pathlib import Path
from types import FunctionType
from typing import Any, get_type_hints

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import event
from numba.extending import intrinsic

# Numba checks only the file that defines a cached kernel, not the files of what it calls.
_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_VERSION = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()[:12]

_PAIRS_PER_THREAD = 4096  # with fewer, waking a thread costs more than it saves
_work: Any = None  # stands for the kernel in `_on_threads`


def compiled(function: Callable[..., Any]) -> Any:
    """A piece of a kernel. Its sums may be reordered, so that their loops can use vectors."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return numba.njit(fastmath={"reassoc"}, **options)(function)


def _pointer_to(element: Any) -> Any:
    def typing(context: Any, address: Any) -> Any:
        def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.inttoptr(values[0], target.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), generate

    return intrinsic(typing)


floats, words, booleans = map(_pointer_to, (types.float32, types.int32, types.uint8))
"""The numbers at an address, to be indexed."""


@intrinsic  # type: ignore[untyped-decorator]
def run(context: Any, address: Any, arguments: Any) -> Any:
    """Call the machine code at an address on a tuple of int64 and float32."""

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> None:
        given = [builder.extract_value(values[1], n) for n in range(len(arguments))]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in given])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), given)

    return types.void(types.int64, arguments), generate


@compiled
def random_key(seed: int, row: int) -> int:
    """What dropout draws a row's numbers from. Only the low 32 bits count."""
    return (seed + row) * 0x2545F4914F6CDD1D >> 32


def workers_for(pairs: int) -> int:
    most: int = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
    return max(1, min(most, pairs // _PAIRS_PER_THREAD))


class Kernel:
    """A kernel `f(worker, workers, plan)`, whose workers each take their own share of the jobs.

    The plan is a named tuple of ints, floats and such tuples, which `f` reads as a record. `f` is
    compiled on first use, and cached on disk if it can be. No two workers write to one place, so
    results do not depend on their number.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.function, self.name = function, f"{function.__module__}.{function.__name__}"
        self.dtype = _dtype(get_type_hints(function)["plan"])

    def __call__(self, workers: int, plan: tuple[Any, ...]) -> None:
        plans = np.array([plan], self.dtype)
        if workers == 1:
            self._alone(0, 1, plans[0])
        elif _has_safe_threads():
            before = numba.get_num_threads()
            numba.set_num_threads(workers)  # or every core would wake, and spin
            try:
                self._on_team(workers, plans)
            finally:
                numba.set_num_threads(before)
        else:
            with ThreadPoolExecutor(workers) as pool:
                list(pool.map(lambda n: self._alone(n, workers, plans[0]), range(workers)))

    @cached_property
    def _alone(self) -> Any:
        signature = (numba.intp, numba.intp, numba.from_dtype(self.dtype))
        return _compile(self.function, self.name, signature)

    @cached_property
    def _on_team(self) -> Any:
        # A closure over the kernel would miss the disk cache in every process; a global does not.
        bound = FunctionType(_on_threads.__code__, globals() | {"_work": self._alone})
        signature = (numba.intp, numba.from_dtype(self.dtype)[::1])
        return _compile(bound, f"{self.name}_on_threads", signature, parallel=True)


def _dtype(kind: type) -> np.dtype[Any]:
    if kind in (int, float):
        return np.dtype(np.int64 if kind is int else np.float32)
    return np.dtype([(name, _dtype(of)) for name, of in get_type_hints(kind).items()], align=True)


def _on_threads(workers: int, plans: Any) -> None:
    for worker in numba.prange(workers):
        _work(numba.intp(worker), workers, plans[0])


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


@cache
def _say_compiling() -> None:
    logging.getLogger("geoaft").warning(
        "GeoAFT is compiling its CPU kernels. This takes some seconds, once for each installation."
    )


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, _: Any) -> None:
        _say_compiling()

    def on_end(self, _: Any) -> None:
        pass


def _compile(function: Any, name: str, signature: Any, **options: Any) -> Any:
    function.__qualname__ = f"{name}_{_VERSION}"  # the name of its cache file
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    with event.install_listener("numba:compile", _Announcer()):
        try:
            return numba.njit(signature, cache=True, **options)(function)
        except OSError, RuntimeError:  # no folder takes the cache, so each process compiles
            return numba.njit(signature, **options)(function)
