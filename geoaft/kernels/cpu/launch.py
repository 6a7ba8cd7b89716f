"""Plans a sweep for some tensors, and runs it."""

import torch
from torch import Tensor

from geoaft.kernels.context import LANES
from geoaft.kernels.cpu import matmul, steps
from geoaft.kernels.cpu import workspace as w
from geoaft.kernels.cpu.jit import workers_for
from geoaft.kernels.cpu.plan import FLOAT, ROW, Attention, Plan, Side, View
from geoaft.kernels.cpu.sweep import sweep
from geoaft.kernels.tracing.program import Program, program_of


def contiguous_rows(tensor: Tensor) -> Tensor:
    return tensor if tensor.stride(-1) == 1 or tensor.shape[-1] == 1 else tensor.contiguous()


def launch(
    signature: str,
    sources: tuple[Tensor, Tensor],
    parameters: Tensor,
    out: Tensor | None,
    attention: Attention = Attention(),  # noqa: B008
    out_grad: Tensor | None = None,
    source_grads: tuple[Tensor | None, Tensor | None] = (None, None),
) -> Tensor:
    """With `out_grad` it is the backward pass. Return the parameters' gradient for each example."""
    program, (batch, heads, queries, _) = program_of(signature), sources[0].shape
    keys, is_backward, is_lone = sources[1].shape[2], out_grad is not None, queries == 1
    parameters = parameters.contiguous()
    parameters_grad = parameters.new_zeros(batch * is_backward, heads, 1, parameters.shape[1])
    sides, offset = [], 0
    for n, stage in enumerate((program.queries, program.keys)):
        m, width, rows = len(stage.inputs[0]), sources[n].shape[3], steps.Rows.of(stage)
        source, gradient = View.of(sources[n], heads), View.of(source_grads[n], heads)
        features = steps.features(stage) if m else 0
        backward = steps.features_backward(program, n) if m and is_backward else 0
        is_shared = bool(m) and source == attention.k and width == attention.d
        places = (offset, features, backward, rows.point_gradients, rows.end)
        sides.append(Side(source, gradient, is_shared, width, m, *places))
        offset += m * width * FLOAT
    column_rows = max(attention.d, *(side.width for side in sides))
    size = w.TILE_ROWS + column_rows + attention.width + sides[1].end
    size += sides[0].end * -(-queries // w.BLOCK)
    workers = min(workers_for(batch * heads * queries * keys), max(1, batch * heads))
    scratch = torch.empty(workers, size, w.ROOM, dtype=torch.float32, device="cpu")
    exponentiates = attention.d and not is_backward
    plan = Plan(
        *(batch, heads, queries, keys, attention, sides[0], sides[1]),
        is_backward=is_backward,
        out=View.of(out, heads),
        out_grad=View.of(out_grad, heads),
        parameters=View.of(parameters[None, :, None].expand(batch, -1, -1, -1), heads),
        parameters_grad=View.of(parameters_grad, heads),
        scalars_offset=offset,
        pairs=_pairs(program, attention, is_backward, is_lone),
        exponentiate=steps.exponentiate(attention.dropout > 0, is_lone) if exponentiates else 0,
        product=matmul.product(),
        transpose=matmul.transpose(),
        lanes=LANES,
        step=LANES * steps.TURN if is_lone else LANES,
        scratch=scratch.data_ptr(),
        scratch_size=size * ROW,
        column_rows=column_rows,
    )
    sweep(workers, plan)
    return parameters_grad.squeeze(2)


def _pairs(program: Program, attention: Attention, is_backward: bool, is_lone: bool) -> int:
    if not attention.d:
        return (steps.scores_backward if is_backward else steps.set_scores)(program, is_lone)
    if is_backward:
        return steps.attention_backward(program, attention.dropout > 0, is_lone)
    return steps.add_scores(program, is_lone)
