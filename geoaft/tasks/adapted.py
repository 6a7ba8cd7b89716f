"""A backbone's top layers with a method in them, and a head."""

from collections import defaultdict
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
from geoaft.tasks.packing import Packed


class Adapted(nn.Module):
    def __init__(
        self,
        upper: Any,
        head: nn.Module,
        method: Method,
        head_lr: float,
        generator: torch.Generator,
        calibration: Packed | None,
    ) -> None:
        super().__init__()
        self.sites = find_sites(upper)
        batch = None if calibration is None else inputs(upper, calibration)
        self.upper = method.wrap(
            attach(upper, GeoAFTConfig.of(method), batch, seed=generator), generator
        )
        self.head = head
        if any(parameter.requires_grad for parameter in self.upper.parameters()):
            vars(head)["own_rate"] = head_lr

    def forward(self, packed: Packed) -> Tensor:
        """The last states, before the head."""
        states: Tensor = self.upper(**inputs(self.upper, packed)).last_hidden_state
        return states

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
    is_causal = not hasattr(upper, "embeddings")  # encoders add their positions in there
    positions = {"position_ids": packed.positions} if is_causal else {}
    return {"inputs_embeds": packed.states, "attention_mask": packed.mask(is_causal)} | positions
