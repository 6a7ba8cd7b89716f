"""Showing each term its queries and keys, in one pass over a batch."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from geoaft.errors import InputError
from geoaft.models.adapter import adapters
from geoaft.models.attending import Call, current
from geoaft.models.sites import Site
from geoaft.models.unwrapping import ADAPTER, pretrained

_IGNORED_LABEL = -100


Visit = Callable[[Any, Call, Tensor], None]
"""Takes a term, the call of its heads, and the mask of pairs of real tokens."""


def calibrate(model: nn.Module, sites: list[Site], batch: Mapping[str, Any]) -> None:
    def visit(term: Any, call: Call, pairs: Tensor) -> None:
        scale, bias = call.scale_and_bias()
        term.calibrate(call.q, call.k, pairs, scale=scale, bias=bias)

    visit_terms(model, sites, batch, visit)


def visit_terms(
    model: nn.Module, sites: list[Site], batch: Mapping[str, Any], visit: Visit
) -> None:
    """Run the batch without dropout. Modes and the random state are as before afterwards."""
    if not isinstance(batch, Mapping):
        raise InputError(
            "expected the model's keyword arguments, such as a tokenizer's output or "
            f"{{'pixel_values': images}}; got {type(batch).__name__}"
        )
    observer = _Observer(sites, {a.name for a in adapters(model) if a.term is not None}, visit)
    if not observer.waiting:
        return
    with ExitStack() as stack, torch.no_grad(), torch.random.fork_rng(devices=[]):
        current.observer = observer
        stack.callback(setattr, current, "observer", None)
        for module in model.modules():
            stack.callback(setattr, module, "training", module.training)
        model.eval()(**_inputs(model, batch))
    if observer.waiting:
        raise InputError(
            f"the batch never reached {', '.join(sorted(observer.waiting))}; "
            "add the inputs that they need, or leave them out with `attention` or `towers`"
        )


def _inputs(model: nn.Module, batch: Mapping[str, Any]) -> dict[str, Any]:
    inner = pretrained(model)
    inputs = {k: v.to(inner.device) if isinstance(v, Tensor) else v for k, v in batch.items()}
    labels = inputs.get("labels")
    # Sequence-to-sequence collators mark the decoder's padding in the labels alone.
    if inner.config.is_encoder_decoder and inner.can_generate() and labels is not None:
        inputs.setdefault("decoder_attention_mask", labels != _IGNORED_LABEL)
    return inputs


class _Observer:
    def __init__(self, sites: list[Site], waiting: set[str], visit: Visit) -> None:
        self.sites = {site.module: site for site in sites}
        self.waiting, self.visit = waiting, visit
        self.real_queries: dict[tuple[int, int], Tensor] = {}
        """By batch size and number of queries."""

    def __call__(self, module: nn.Module, call: Call) -> None:
        # Masks hide padded keys, not padded queries. A token is real if it may see itself, and
        # cross-attention has the queries of the self-attention just before it.
        site, queries = self.sites[module], (len(call.q), call.q.shape[2])
        if site.role != "cross" and (earlier := call.k.shape[2] - call.q.shape[2]) >= 0:
            itself = _visible(call).diagonal(earlier, -2, -1)
            if not itself.any():  # the extra keys come last, as in a static cache
                itself = _visible(call).diagonal(0, -2, -1)
            self.real_queries = {queries: itself.any(1, keepdim=True).unsqueeze(-1)}
        if site.name not in self.waiting:
            return
        adapter = getattr(site.module, ADAPTER)
        call = call.only(adapter.heads)
        pairs = _visible(call) & self.real_queries.get(queries, True)
        if not (pairs.sum(-1) > 1).any():
            raise InputError("the batch has no sequence of two or more real tokens; add one")
        self.visit(adapter.term, call, pairs)
        self.waiting.remove(site.name)


def _visible(call: Call) -> Tensor:
    every = call.q.new_ones(1, 1, call.q.shape[2], call.k.shape[2], dtype=torch.bool)
    if call.mask is not None:
        return every & call.mask
    return every.tril() if call.is_causal else every
