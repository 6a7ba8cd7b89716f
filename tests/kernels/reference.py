"""Lp attention by its plain formula in float64, and seeded random inputs for it."""

import random
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from geoaft.geometry.gate import with_signed_gate
from geoaft.geometry.lp import lp
from geoaft.kernels.context import Context
from geoaft.kernels.fused import fused_attention

INPUTS = ("q", "k", "values", "u", "v", "p", "weight")
Attention = Callable[..., Tensor]
Results = dict[str, Tensor]
"""The output as "out", and each wanted gradient under its input's name."""


@dataclass(frozen=True)
class Case:
    q: Tensor
    k: Tensor
    values: Tensor
    u: Tensor
    v: Tensor
    p: Tensor
    weight: Tensor
    context: Context
    out_grad: Tensor

    def with_context(self, **changes: object) -> Case:
        return replace(self, context=replace(self.context, **changes))

    def with_dtype(self, dtype: torch.dtype) -> Case:
        """As under autocast: the geometry stays in float32."""
        wide = ("q", "k", "values", "out_grad")
        return replace(self, **{name: getattr(self, name).to(dtype) for name in wide})


def plain_case(
    queries: int = 9,
    keys: int = 11,
    *,
    batch: int = 1,
    heads: int = 1,
    d: int = 8,
    width: int = 8,
    m: int = 3,
    p: float | None = None,
    seed: int = 0,
) -> Case:
    """Normal tokens with no mask or bias. Unless it is given, p is drawn from [1, 8] per head."""
    generator = torch.Generator().manual_seed(seed)

    def tokens(count: int, size: int) -> Tensor:
        return torch.randn(batch, heads, count, size, generator=generator)

    drawn_p, drawn_weight = torch.rand(2, heads, generator=generator)
    return Case(
        q=tokens(queries, d),
        k=tokens(keys, d),
        values=tokens(keys, width),
        u=tokens(queries, m),
        v=tokens(keys, m),
        p=1 + 7 * drawn_p if p is None else torch.full((heads,), float(p)),
        weight=0.25 + drawn_weight,
        context=Context(d**-0.5),
        out_grad=tokens(queries, width),
    )


def random_case(seed: int, longest: int = 80) -> Case:
    """Any shape, memory layout, scale, sign of the weight, mask, bias and causality."""
    draw, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    shape = (*(draw.randint(1, 2) for _ in range(2)), *(draw.randint(1, longest) for _ in range(2)))
    sizes = {"d": draw.randint(1, 70), "width": draw.randint(1, 70), "m": draw.randint(1, 9)}
    case = plain_case(*shape[2:], batch=shape[0], heads=shape[1], **sizes, seed=seed)

    def shuffled(tensor: Tensor) -> Tensor:
        """The same numbers, with the axes in another order in memory."""
        order = draw.sample(range(4), 4)
        return tensor.permute(order).contiguous().permute([order.index(n) for n in range(4)])

    def per_pair() -> Tensor:
        broadcast = [size if draw.random() < 0.7 else 1 for size in shape]
        return shuffled(torch.randn(broadcast, generator=generator))

    mask, bias = per_pair() > -0.5, per_pair()
    spread = 10 ** draw.uniform(-3, 3)
    return Case(
        *map(shuffled, (case.q, case.k, case.values, case.u * spread, case.v * spread)),
        p=case.p,
        weight=case.weight * draw.choice((1, 1, -1)) / spread,
        context=Context(
            scale=case.context.scale * draw.uniform(0.2, 2),
            mask=draw.choice((mask, None)),
            bias=draw.choice((bias.where(bias > -1.5, -torch.inf), None)),
            is_causal=draw.choice((True, False)),
        ),
        out_grad=shuffled(case.out_grad),
    )


def lp_attention(q, k, values, u, v, p, weight, context):
    """By the kernels. u and v are points, or maps to them."""
    score = with_signed_gate.around(lp.of(p.log()), weight, torch.ones_like(weight), None)
    where = {"maps" if u.dim() == 3 else "points": (u, v)}
    return fused_attention(q, k, values, context, score, **where)


def evaluate(
    attention: Attention, case: Case, wanted: Collection[str] = INPUTS, device: str = "cpu"
) -> Results:
    """Run `attention` forward and backward on `device`. The results are on the CPU."""
    inputs = {
        name: getattr(case, name).detach().to(device).requires_grad_(name in wanted)
        for name in INPUTS
    }
    mask, bias = (x if x is None else x.to(device) for x in (case.context.mask, case.context.bias))
    out = attention(*inputs.values(), replace(case.context, mask=mask, bias=bias))
    if wanted:
        out.backward(case.out_grad.to(out))
    return {"out": out.detach().cpu()} | {name: inputs[name].grad.cpu() for name in wanted}


def expected(case: Case, wanted: Collection[str] = INPUTS, kept: Tensor | float = 1.0) -> Results:
    """The float64 results. `kept` is dropout's factor for each pair."""

    def formula(q, k, values, u, v, p, weight, context):
        k, values = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, values))
        if u.dim() == 3:
            u, v = q @ u.mT, k @ v.mT
        scores = context.scale * q @ k.mT - weight[:, None, None] * _distances(u, v, p)
        if context.bias is not None:
            scores = scores + context.bias
        visible = scores != -torch.inf
        if context.mask is not None:
            visible = visible & context.mask
        if context.is_causal:
            visible = visible.tril()
        empty = ~visible.any(-1, keepdim=True)
        shares = scores.where(visible, -torch.inf).masked_fill(empty, 0).softmax(-1)
        return (shares.masked_fill(empty, 0) * kept) @ values

    exact = replace(case, **{name: getattr(case, name).double() for name in INPUTS})
    return evaluate(formula, exact, wanted)


def _distances(u: Tensor, v: Tensor, p: Tensor) -> Tensor:
    gaps = (u[:, :, :, None] - v[:, :, None]).abs()  # (batch, heads, queries, keys, m)
    powers = _power(gaps, p[:, None, None, None]).sum(-1)
    return _power(powers, 1 / p[:, None, None])


def _power(x: Tensor, p: Tensor) -> Tensor:
    """x^p, whose gradients at x = 0 are 0."""
    return (x.masked_fill(x == 0, 1) ** p).masked_fill(x == 0, 0)


def assert_matches(actual: Results, exact: Results, tolerance: float = 5e-5) -> None:
    """Each error is within `tolerance` of its tensor's largest entry, or of 1 if that is larger.

    The floor is for gradients that cancel to 0, such as p's at m = 1.
    """
    assert actual.keys() == exact.keys()
    for name, target in exact.items():
        torch.testing.assert_close(
            actual[name].double(),
            target,
            rtol=0,
            atol=tolerance * max(1.0, float(target.abs().max())),
            msg=lambda text, name=name: f"{name}: {text}",
        )
