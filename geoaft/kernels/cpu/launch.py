"""Plans a sweep for some tensors, and runs it."""

from functools import cache

from torch import Tensor

from geoaft.kernels.context import LANES
from geoaft.kernels.cpu import matmul, steps
from geoaft.kernels.cpu import workspace as w
from geoaft.kernels.cpu.jit import workers_for
from geoaft.kernels.cpu.machine_code import FLOAT_BYTES
from geoaft.kernels.cpu.plan import ROW, Attention, Code, Plan, Side, View
from geoaft.kernels.cpu.sweep import sweep
from geoaft.kernels.tracing.program import program_of

_NO_ATTENTION = Attention()


def contiguous_rows(tensor: Tensor) -> Tensor:
    return tensor if tensor.stride(-1) == 1 or tensor.shape[-1] == 1 else tensor.contiguous()


def launch(
    signature: str,
    sources: tuple[Tensor, Tensor],
    parameters: Tensor,
    out: Tensor | None,
    attention: Attention = _NO_ATTENTION,
    out_grad: Tensor | None = None,
    source_grads: tuple[Tensor | None, Tensor | None] = (None, None),
) -> Tensor | None:
    """With `out_grad` it is the backward pass, which returns the parameters' gradient."""
    (batch, heads, queries, query_width), (keys, key_width) = sources[0].shape, sources[1].shape[2:]
    is_backward, parameters = out_grad is not None, parameters.contiguous()
    uses = (attention.d > 0, attention.dropout > 0, is_backward, queries == 1)
    code, *layouts = _compiled(signature, query_width, key_width, *uses)
    query_side, key_side = (
        Side(View.of(source, heads), View.of(grad, heads), *layout)
        for source, grad, layout in zip(sources, source_grads, layouts, strict=True)
    )
    grads = parameters.new_zeros(batch, heads, 1, parameters.shape[1]) if is_backward else None
    column_rows = max(attention.d, query_width, key_width)
    size = w.TILE_ROWS + column_rows + attention.width + key_side.end
    size += query_side.end * -(-queries // w.BLOCK)
    workers = min(workers_for(batch * heads * queries * keys), max(1, batch * heads))
    scratch = parameters.new_empty(workers, size, w.ROOM)
    plan = Plan(
        *(batch, heads, queries, keys, attention, query_side, key_side),
        keys_are_source=key_side.source == attention.k and key_width == attention.d,
        is_backward=is_backward,
        out=View.of(out, heads),
        out_grad=View.of(out_grad, heads),
        parameters=View.of(parameters[None, :, None], heads)._replace(batch=0),
        parameters_grad=View.of(grads, heads),
        scalars_offset=key_side.map_offset + key_side.m * key_width * FLOAT_BYTES,
        code=code,
        scratch=scratch.data_ptr(),
        scratch_size=size * ROW,
        column_rows=column_rows,
    )
    sweep(workers, plan)
    return None if grads is None else grads.sum((0, 2))


@cache
def _compiled(
    signature: str,
    query_width: int,
    key_width: int,
    attends: bool,
    drops: bool,
    is_backward: bool,
    is_lone: bool,
) -> tuple[Code, tuple[int, ...], tuple[int, ...]]:
    """The code of a pass, and each side's fields after its two views."""
    program, offset, layouts = program_of(signature), 0, []
    for n, (stage, width) in enumerate(((program.queries, query_width), (program.keys, key_width))):
        m, rows = len(stage.inputs[0]), steps.Rows.of(stage)
        features = steps.features(stage) if m else 0
        backward = steps.features_backward(program, n) if m and is_backward else 0
        layouts.append((width, m, offset, features, backward, rows.point_gradients, rows.end))
        offset += m * width * FLOAT_BYTES
    if not attends:
        pairs = (steps.scores_backward if is_backward else steps.set_scores)(program, is_lone)
    elif is_backward:
        pairs = steps.attention_backward(program, drops, is_lone)
    else:
        pairs = steps.add_scores(program, is_lone)
    exponentiate = steps.exponentiate(drops, is_lone) if attends and not is_backward else 0
    turn = (LANES * steps.TURN, 1) if is_lone else (LANES, steps.TURN)
    code = Code(pairs, exponentiate, matmul.product(), matmul.transpose(), LANES, *turn)
    return code, layouts[0], layouts[1]
