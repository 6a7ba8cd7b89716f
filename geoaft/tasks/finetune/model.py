"""A pretrained model with a method in it, and a head."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from geoaft.geometry.heads import centred_sd, pair_dot
from geoaft.geometry.term import ScoreTerm
from geoaft.methods.method import Method
from geoaft.models.attaching import attach
from geoaft.models.attending import Call
from geoaft.models.calibration import Visit, visit_terms
from geoaft.models.config import GeoAFTConfig
from geoaft.models.fast_layers import speed_up
from geoaft.models.sites import choose_sites, find_sites
from geoaft.tasks.finetune.dropout import Dropout
from geoaft.tasks.finetune.wrapping import added_modules, wrap
from geoaft.tasks.packing import Packed


class HeadOnly(nn.Module):
    """`base`. Nothing in the model trains, so its last states are computed once, for all steps."""

    layers: int | None = 0
    """How many top layers it runs. None stands for the whole model, from its own inputs."""

    def __init__(self, head: nn.Module) -> None:
        super().__init__()
        self.head = head

    def forward(self, packed: Packed) -> Tensor:
        """The last states, before the head."""
        states: Tensor = packed.states
        return states

    @contextmanager
    def training_step(self, with_models_dropout: bool) -> Iterator[None]:
        yield

    def visit(self, packed: Packed, visit: Visit) -> None:
        """Show each score term its queries and keys."""

    def describe(self, packed: Packed) -> dict[str, Tensor]:
        """A score term's identifiable numbers and `residual_ratio`, as means over its heads."""
        found = defaultdict(list)

        def note(term: ScoreTerm, call: Call, pairs: Tensor) -> None:
            base = pair_dot(call.q, call.k) * (call.scale or call.q.shape[-1] ** -0.5)
            ratio = centred_sd(term(call.q, call.k, pairs), pairs) / centred_sd(base, pairs)
            numbers = term.identifiable(call.q, call.k) | {"residual_ratio": ratio}
            for name, value in numbers.items():
                if value.dim() == 1:
                    found[name].append(value)

        self.visit(packed, note)
        return {name: torch.cat(values).mean(0, keepdim=True) for name, values in found.items()}


class AdaptedModel(HeadOnly):
    def __init__(
        self,
        network: Any,
        head: nn.Module,
        method: Method,
        generator: torch.Generator,
        calibration: Packed | None,
        top: int | None = None,
        kind: str = "",
    ) -> None:
        """`network` is a backbone's top layers, or a whole model of which `top` layers adapt."""
        super().__init__(head)
        self.layers = network.config.num_hidden_layers if hasattr(network, "entry") else None
        self.sites = find_sites(network)
        chosen = range(-top, 0) if top and not method.needs_whole_model() else None
        config = GeoAFTConfig.of(method, kind, chosen)
        blocks = {site.block for site in choose_sites(network, self.sites, config.placement)}
        adapted = [network.get_submodule(block) for block in sorted(blocks)]
        if method.needs_whole_model():
            adapted += _dropouts_outside(network, adapted)
        self.network, self._is_adapted = network, method.wraps() or method.changes_attention()
        if method.changes_attention():
            batch = None if calibration is None else self.inputs(calibration)
            attach(network, config, batch, seed=generator)
        added: list[nn.Module] = []
        if method.wraps():
            lower = {site.block for site in self.sites} - blocks
            self.network = wrap(network, method, generator, lower)
            added = added_modules(self.network)
        speed_up(self.network, self.sites)
        self._dropout = Dropout(adapted, self.sites, added, method.trains_with_dropout())

    def forward(self, packed: Packed) -> Tensor:
        states: Tensor = self.network(**self.inputs(packed)).last_hidden_state
        return states[:, -packed.owners.shape[1] :]  # a learned prompt's states come first

    def logits(self, inputs: dict[str, Any], wanted: Tensor) -> Tensor:
        """(wanted tokens, vocabulary), from a whole language model, through the head."""

        def pick(layer: nn.Module, given: tuple[Tensor, ...]) -> Tensor:
            picked: Tensor = self.head(given[0][:, -wanted.shape[1] :][wanted])
            return picked.unsqueeze(0)

        with self.network.get_output_embeddings().register_forward_pre_hook(pick):
            logits: Tensor = self.network(**inputs, use_cache=False).logits
        return logits[0].float()

    def inputs(self, packed: Packed) -> dict[str, Any]:
        if self.layers is None:
            return dict(packed.states)
        if self.network.main_input_name == "pixel_values":
            return {"pixel_values": packed.states}
        entry = self.network.entry
        return {
            "inputs_embeds": packed.states,
            "attention_mask": packed.mask(entry.is_causal) if entry.packs else None,
            "position_ids": packed.positions,
            "owners": packed.owners,
        }

    @contextmanager
    def training_step(self, with_models_dropout: bool) -> Iterator[None]:
        with self._dropout.on(with_models_dropout and self._is_adapted):
            yield

    def visit(self, packed: Packed, visit: Visit) -> None:
        visit_terms(self.network, self.sites, self.inputs(packed), visit)


def _dropouts_outside(network: nn.Module, blocks: list[nn.Module]) -> list[nn.Module]:
    """Such as the embeddings'."""
    inside = {module for block in blocks for module in block.modules()}
    return [m for m in network.modules() if isinstance(m, nn.Dropout) and m not in inside]
