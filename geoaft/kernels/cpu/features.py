"""From a block of tokens to their points and features, and back for the gradients."""

from geoaft.kernels.cpu.jit import compiled, run
from geoaft.kernels.cpu.machine_code import FLOAT_BYTES
from geoaft.kernels.cpu.plan import ADD, ONE, ROW, SET, Plan, Side, at, clear, multiply
from geoaft.kernels.cpu.workspace import POINTS


@compiled
def find_features(
    plan: Plan, side: Side, head: tuple[int, int], columns: int, room: int, block: int
) -> None:
    """`columns` holds the block's sources, transposed. Each row is filled for `room` tokens."""
    parameters, points = at(plan.parameters, head, 0), block + POINTS * ROW
    matrix, sizes = (
        (parameters + side.map_offset, side.width * FLOAT_BYTES, FLOAT_BYTES),
        (side.m, side.width, room),
    )
    multiply(plan, (points, ROW), SET, matrix, (columns, ROW), sizes, ONE)
    run(side.features, (1, room, parameters + plan.scalars_offset, block, 0))
    if plan.is_backward:
        clear(block + side.point_gradients * ROW, ROW, side.end - side.point_gradients, room)


@compiled
def pass_back(
    plan: Plan, side: Side, head: tuple[int, int], first: int, count: int, block: int
) -> None:
    """Add what the features' gradients give to those of the parameters and of the sources."""
    parameters, grad = at(plan.parameters, head, 0), at(plan.parameters_grad, head, 0)
    scalars = plan.scalars_offset
    run(side.features_backward, (1, count, parameters + scalars, block, grad + scalars))
    of_points, row = block + side.point_gradients * ROW, side.width * FLOAT_BYTES
    source, sizes = (at(side.source, head, first), side.source.row), (side.m, count, side.width)
    multiply(
        plan, (grad + side.map_offset, row), ADD, (of_points, ROW, FLOAT_BYTES), source, sizes, ONE
    )
    if side.gradient.address:
        target = (at(side.gradient, head, first), side.gradient.row)
        matrix, sizes = (parameters + side.map_offset, row), (count, side.m, side.width)
        multiply(plan, target, ADD, (of_points, FLOAT_BYTES, ROW), matrix, sizes, ONE)
