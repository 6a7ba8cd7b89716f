"""A `Call` on CUDA: this plans and launches the Triton kernels, and runs nothing else but one sum.

float32 products use TF32 only if torch's matmul setting allows it.
"""

import os
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor

from geoaft.kernels.context import Call
from geoaft.kernels.cuda import features, sweeps
from geoaft.kernels.cuda.products import in_bfloat16_products
from geoaft.kernels.cuda.source import functions_of
from geoaft.kernels.cuda.tiles import OPTIONS, Plan, Rules, Side, View, constant
from geoaft.kernels.tracing.program import Program, program_of

_TOKENS = 64
"""Features have room for a multiple of this many. No tile is longer."""
_MOST_VALUES = 4096
"""In a tile of the features' kernel, which must fit in a small GPU's shared memory."""


class _Tiling(NamedTuple):
    rows: int
    columns: int
    stages: int  # of the pipeline that loads the other side's tiles


_SMALLEST = _Tiling(rows=16, columns=16, stages=1)


def forward(call: Call, out: Tensor, softmax: Tensor) -> None:
    _triton_cache()
    with torch.cuda.device_of(call.q):
        of_queries, of_keys = _find_features(call)
        queries, keys = _side(call, call.q, of_queries, out), _keys(call, of_keys)
        _sweep(sweeps.forward, call, queries, keys, softmax)


def backward(
    call: Call, out: Tensor, softmax: Tensor, out_grad: Tensor, grads: list[Tensor]
) -> Tensor:
    """Fill `grads`, and return the parameters' gradient."""
    q, k, values, u, v = (grad if grad.dim() == 4 else None for grad in grads)
    sides = functions_of(_program(call)).sides
    with torch.cuda.device_of(call.q):
        found = _find_features(call)
        of_features = [torch.empty_like(each, dtype=torch.float32) for each in found]
        queries, keys = _side(call, call.q, found[0], out_grad), _keys(call, found[1])
        shared = (_view(out, call), softmax, softmax.new_empty(call.q.shape[:3]))
        grad = Side(_view(q, call), _view(of_features[0], call), None, queries.tokens)
        arguments = (queries, keys, grad, *shared, False, sides[0].add_gradients)
        _sweep(sweeps.backward, call, *arguments, is_crowded=True)
        grad = Side(_view(k, call), _view(of_features[1], call), _view(values, call), keys.tokens)
        _sweep(sweeps.backward, call, keys, queries, grad, *shared, True, sides[1].add_gradients)
        tiles = max(each.shape[2] for each in found) // _feature_rows(call)
        parts = softmax.new_empty(*call.q.shape[:2], tiles, call.parameters.shape[1])
        of_sources = (q if call.u is None else u, k if call.v is None else v)
        functions = [side.features_backward for side in sides]
        _over_tokens(call, of_features, of_sources, functions, parts)
    return parts.sum((0, 2))


def _program(call: Call) -> Program:
    return _in_products(call) or program_of(call.signature)


def _in_products(call: Call) -> Program | None:
    """Beside half precision's products, a polynomial's are better left to tensor cores too."""
    return None if call.q.element_size() > 2 else _products_of(call.signature)


@cache
def _products_of(signature: str) -> Program | None:
    return in_bfloat16_products(program_of(signature)) if signature else None


def _find_features(call: Call) -> list[Tensor]:
    """(batch, heads, whole tiles of tokens, features) for each side, laid out as they are read."""
    program, found = _program(call), []
    for stage, x in ((program.queries, call.q), (program.keys, call.k)):
        heads, room, count = (
            call.q.shape[:2],
            x.shape[2] + -x.shape[2] % _TOKENS,
            len(stage.outputs),
        )
        if _in_products(call):
            found.append(x.new_empty(*heads, room, count, dtype=torch.bfloat16))
        else:
            found.append(call.parameters.new_empty(*heads, count, room).mT)
    functions = [side.features for side in functions_of(program).sides]
    _over_tokens(call, found, (None, None), functions)
    return found


def _over_tokens(
    call: Call,
    found: list[Tensor],
    grads: tuple[Tensor | None, Tensor | None],
    functions: list[Any],
    parts: Tensor | None = None,
) -> None:
    program, (batch, heads) = _program(call), call.q.shape[:2]
    sources, sizes, offset = [], [], 0
    for n, (stage, x) in enumerate(
        zip((program.queries, program.keys), call.sources(), strict=True)
    ):
        m, (count, width) = len(stage.inputs[0]), x.shape[2:]
        views: list[Any] = [_view(tensor, call) for tensor in (x, found[n], grads[n])]
        sources.append(features.Source(views[0], views[1], views[2], count, found[n].shape[2]))
        numbers = (width, _padded(width), m, len(stage.outputs), offset, call[3 + n] is None)
        sizes.append(constant(features.Sizes, *numbers))
        offset += m * width
    longest, parameters = max(source.room for source in sources), call.parameters.contiguous()
    if programs := batch * heads * longest // (rows := _feature_rows(call)):
        constants = (*sizes, *functions, offset, parameters.shape[1], rows)
        features.over_tokens[(programs,)](
            *sources, parameters, heads, longest, *constants, parts, **OPTIONS
        )


def _feature_rows(call: Call) -> int:
    return min(_TOKENS, _MOST_VALUES // _padded(max(x.shape[3] for x in call.sources())))


def _view(tensor: Tensor | None, call: Call) -> View | None:
    if tensor is None:
        return None
    batch, head, row, column = tensor.stride()
    return View(tensor, batch, head, row, column, call.q.shape[1] // tensor.shape[1])


def _side(call: Call, wide: Tensor, found: Tensor, payload: Tensor) -> Side:
    return Side(_view(wide, call), _view(found, call), _view(payload, call), wide.shape[2])


def _keys(call: Call, found: Tensor) -> Side:
    return _side(call, call.k, found, call.values)


def _padded(width: int) -> int:
    """Triton's tiles are powers of two, and its products need 16 columns."""
    return max(16, 1 << (width - 1).bit_length())


def _precision() -> str:
    """Three TF32 products, of high and low parts, keep float32's accuracy on tensor cores."""
    return "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "tf32x3"


def _tiling(is_crowded: bool, call: Call) -> _Tiling:
    """64 rows on 4 warps is the unit of Hopper's tensor cores.

    Few columns leave registers for more programs. The queries' backward sweep is crowded by the
    sums for the parameters, and goes without a pipeline.
    """
    token_bytes = (_padded(call.q.shape[3]) + _padded(call.values.shape[3])) * call.q.element_size()
    if token_bytes > 1024:
        return _SMALLEST
    if _in_products(call) and token_bytes <= 256:
        return _Tiling(rows=64, columns=64, stages=2)
    return _Tiling(rows=64, columns=16, stages=1 if is_crowded else 3 if token_bytes <= 256 else 2)


def _sweep(kernel: Any, call: Call, own: Side, *arguments: Any, is_crowded: bool = False) -> None:
    """Run one program for each tile of `own`'s tokens in each head."""
    (batch, heads, queries, d), (keys, width) = call.q.shape, call.values.shape[2:]
    if not batch * heads * own.tokens:
        return
    mask, bias = (
        x if x is None else _view(x.expand(batch, heads, queries, keys), call)
        for x in (call.mask, call.bias)
    )
    program = _program(call)
    rules = Rules(mask, bias, call.seed, call.scale, call.dropout, heads)
    counts = (len(program.queries.outputs), len(program.keys.outputs))
    sizes = (d, _padded(d), width, _padded(width), *counts, _in_products(call) is not None)
    flags = (call.is_causal, *(view is not None and view.row != 0 for view in (mask, bias)))

    def run(tiling: _Tiling) -> None:
        plan = constant(Plan, *sizes, tiling.rows, tiling.columns, *flags, _precision())
        grid = (batch * heads * -(-own.tokens // tiling.rows),)
        options = OPTIONS | {"num_stages": tiling.stages}
        kernel[grid](own, *arguments, functions_of(program).score, rules, plan, **options)

    try:
        run(_tiling(is_crowded, call))
    except triton.OutOfResources:  # many GPUs have less than half of Hopper's shared memory
        run(_SMALLEST)


@cache
def _triton_cache() -> TemporaryDirectory[str] | None:
    """Triton must write what it compiles. If it cannot, it gets a folder for this process."""
    home = Path(os.environ.get("TRITON_HOME") or os.path.expanduser("~"))  # noqa: PTH111
    folder = Path(os.environ.get("TRITON_CACHE_DIR") or home / ".triton" / "cache")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError:
        temporary = TemporaryDirectory(prefix="triton-")
        os.environ["TRITON_CACHE_DIR"] = temporary.name
        return temporary
    return None
