"""`router`: a bank of fixed operators per head, mixed for each query, then compiled to one."""

import torch
from torch import Tensor

from geoaft.geometry.family import build_family
from geoaft.geometry.forms import Form, Fused, Pairwise
from geoaft.geometry.gate import with_signed_gate
from geoaft.geometry.heads import centre, each, ungrouped, valid_rms
from geoaft.geometry.selector import Hidden, Selector
from geoaft.geometry.support import EVERY_KEY, Support
from geoaft.geometry.term import ScoreTerm, full_precision, matching_scale
from geoaft.methods.lora import BesideLoRA
from geoaft.registry import Component

BANK = ("dot", "cosine", "l1", "l2", "squared_l2")


class RouterTerm(ScoreTerm):
    """Σ_o r_o(q) · c_o · g_o(q, k), on q and k as they are.

    r starts at 0, so the base's dot product starts with all the weight; r_dot can take it away.
    """

    unit: Tensor
    choice: Tensor
    """Each head's operator once compiled, and −1 until then."""
    static: Tensor
    """That operator's weight."""

    def __init__(
        self, heads: int, head_dim: int, hidden: int, compiles: bool, generator: torch.Generator
    ) -> None:
        super().__init__(heads)
        self.compiles = compiles
        self.bank = [build_family(name, heads, head_dim, {}) for name in BANK]
        self.router = Selector(heads, head_dim, len(BANK), hidden)
        self.router.draw(generator)
        self.scale = torch.ones(heads, len(BANK))
        self.register_buffer("unit", torch.ones(heads))
        self.register_buffer("choice", torch.full((heads,), -1))
        self.register_buffer("static", torch.zeros(heads))

    def form(self, q: Tensor, k: Tensor, support: Support = EVERY_KEY) -> Form:
        chosen = self.choice.unique().tolist()
        if -1 in chosen:
            routes = self.router(q / each(self.unit)) * self.scale.unsqueeze(1)
            return Pairwise(torch.cat([q, routes], -1), k, q.new_ones(q.shape[1]), self._mixture)
        if len(chosen) == 1:
            return self.bank[chosen[0]].form(q, k, self.static.to(q.dtype))  # type: ignore[no-any-return]
        return Pairwise(q, k, self.static.to(q.dtype), self._selection)

    def fused(self, q: Tensor, k: Tensor, support: Support) -> Fused | None:
        """Only where every head is compiled to one distance, which SDPA cannot take."""
        first, *others = self.choice.unique().tolist()
        if others or first == -1 or BANK[first] not in ("l1", "l2"):
            return None
        weight = (self.static, torch.ones_like(self.static), None)
        score = with_signed_gate.around(self.bank[first].score_formula(), *weight)
        return Fused(score, (q, ungrouped(k, q))) if score.can_compile(q.shape[3]) else None

    def measure(self, q: Tensor, k: Tensor, support: Support) -> None:
        self.unit.copy_(valid_rms(k, support.mask))

    def fit_scale(self, q: Tensor, k: Tensor, support: Support, base: Tensor) -> None:
        for number in range(len(BANK)):
            self.scale[:, number] = matching_scale(base, self._operator(number, q, k), support.mask)

    def settle(self, q: Tensor, k: Tensor, mask: Tensor | None = None) -> None:
        if self.compiles:
            self.compile_on(q, k, mask)

    @torch.no_grad()
    def compile_on(self, q: Tensor, k: Tensor, mask: Tensor | None = None) -> None:
        """Keep, for each head, the one weighted operator that is nearest the mixture here."""
        target = self(q, k, mask)
        with full_precision(q, k) as (q, k):
            operators = (centre(self._operator(n, q, k), mask) for n in range(len(BANK)))
            sums = [torch.stack([o * target, o * o]).sum((1, 3, 4)) for o in operators]
        overlap, size = torch.stack(sums, -1)
        weights = overlap / size.where(size > 0, 1)  # least squares
        self.choice.copy_((weights * overlap).argmax(-1))
        self.static.copy_(weights.gather(1, self.choice.unsqueeze(1)).squeeze(1))

    def _operator(self, number: int, q: Tensor, k: Tensor) -> Tensor:
        return self.bank[number].form(q, k, q.new_ones(q.shape[1])).scores()

    def _mixture(self, routed: Tensor, k: Tensor) -> Tensor:
        q, total = routed[..., : -len(BANK)], k.new_zeros(())
        for number, route in enumerate(routed[..., -len(BANK) :].split(1, -1)):
            total = torch.addcmul(total, route, self._operator(number, q, k))
        return total

    def _selection(self, q: Tensor, k: Tensor) -> Tensor:
        scores = q.new_empty(*q.shape[:3], k.shape[2])
        for number in self.choice.unique().tolist():
            heads = self.choice == number
            scores[:, heads] = self._operator(number, q[:, heads], k[:, heads])
        return scores


class Router(BesideLoRA):
    hidden: Hidden = 0
    compiled: bool = False
    """Whether a study compiles the router, on training inputs, before it is scored."""

    def term(self, heads: int, head_dim: int, generator: torch.Generator) -> ScoreTerm:
        return RouterTerm(heads, head_dim, self.hidden, self.compiled, generator)

    def components(self) -> list[Component]:
        return [("family", name) for name in BANK]
