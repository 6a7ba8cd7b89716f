"""A backbone's top layers with a method in them, and a head."""

from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from geoaft.geometry.heads import centred_sd, pair_dot
from geoaft.geometry.term import ScoreTerm
from geoaft.methods.method import Method
from geoaft.models.attaching import attach
from geoaft.models.attending import Call
from geoaft.models.calibration import visit_terms
from geoaft.models.config import GeoAFTConfig
from geoaft.models.sites import find_sites
from geoaft.tasks.finetune.wrapping import added_modules, in_train_mode, wrap
from geoaft.tasks.packing import Packed


class AdaptedModel(nn.Module):
    def __init__(
        self,
        upper: Any,
        head: nn.Module,
        method: Method,
        generator: torch.Generator,
        calibration: Packed | None,
    ) -> None:
        super().__init__()
        self.sites = find_sites(upper)
        batch = None if calibration is None else inputs(upper, calibration)
        self.upper = attach(upper, GeoAFTConfig.of(method), batch, seed=generator)
        self._with_dropout: list[nn.Module] = []
        if method.wraps():
            self.upper = wrap(self.upper, method, generator)
            if method.trains_with_dropout():
                self._with_dropout = added_modules(self.upper)
        self._step_seeds = torch.Generator().manual_seed(generator.initial_seed())
        self.head = head

    def forward(self, packed: Packed) -> Tensor:
        """The last states, before the head."""
        states: Tensor = self.upper(**inputs(self.upper, packed)).last_hidden_state
        return states

    def training_step(self) -> AbstractContextManager[None]:
        """Within it the adapter's own dropout is on, with new draws that the fit's seed decides."""
        if not self._with_dropout:
            return nullcontext()
        seed = int(torch.randint(2**62, (), generator=self._step_seeds))
        return in_train_mode(self._with_dropout, seed, next(self.upper.parameters()).device)

    def settle(self, packed: Packed) -> None:
        def visit(term: ScoreTerm, call: Call, pairs: Tensor) -> None:
            term.settle(call.q, call.k, pairs)

        visit_terms(self.upper, self.sites, inputs(self.upper, packed), visit)

    def describe(self, packed: Packed) -> dict[str, Tensor]:
        """A score term's identifiable numbers and `residual_ratio`, as means over its heads."""
        found = defaultdict(list)

        def visit(term: ScoreTerm, call: Call, pairs: Tensor) -> None:
            base = pair_dot(call.q, call.k) * (call.scale or call.q.shape[-1] ** -0.5)
            ratio = centred_sd(term(call.q, call.k, pairs), pairs) / centred_sd(base, pairs)
            for name, value in (
                term.identifiable(call.q, call.k) | {"residual_ratio": ratio}
            ).items():
                if value.dim() == 1:
                    found[name].append(value)

        visit_terms(self.upper, self.sites, inputs(self.upper, packed), visit)
        return {name: torch.cat(values).mean(0, keepdim=True) for name, values in found.items()}


def inputs(upper: Any, packed: Packed) -> dict[str, Any]:
    if upper.main_input_name == "pixel_values":
        return {"pixel_values": packed.states}
    return {
        "inputs_embeds": packed.states,
        "attention_mask": packed.mask(upper.entry.is_causal) if upper.entry.packs else None,
        "position_ids": packed.positions,
        "owners": packed.owners,
    }
