"""The function that transformers' attention interface calls in an adapted model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from geoaft.geometry.attention import attention, attention_weights
from geoaft.geometry.forms import Bilinear, Form
from geoaft.geometry.support import EVERY_KEY, Support
from geoaft.geometry.term import ScoreTerm
from geoaft.models.unwrapping import ADAPTER


@dataclass(frozen=True)
class Call:
    """One attention call in `geoaft.attention`'s terms, with a key head for every query head."""

    q: Tensor
    k: Tensor
    v: Tensor
    mask: Tensor | None
    bias: Tensor | None
    is_causal: bool
    scale: float | None
    dropout: float

    def only(self, heads: list[int]) -> "Call":
        if len(heads) == self.q.shape[1]:
            return self
        tensors = {name: getattr(self, name) for name in ("q", "k", "v", "mask", "bias")}
        per_head = {name: t for name, t in tensors.items() if t is not None and t.shape[1] > 1}
        return replace(self, **{name: t[:, heads] for name, t in per_head.items()})

    def run(self, term: ScoreTerm, with_weights: bool) -> tuple[Tensor, ...]:
        """The output as (batch, heads, queries, width), then the weights if they are wanted."""
        q, k, v, rules = self.q, self.k, self.v, (term, self.mask, self.is_causal)
        if not with_weights:
            return (
                attention(q, k, v, *rules, scale=self.scale, bias=self.bias, dropout=self.dropout),
            )
        weights = attention_weights(q, k, *rules, scale=self.scale, bias=self.bias)
        weights = nn.functional.dropout(weights.to(v.dtype), self.dropout)
        return weights @ v, weights


def attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    geoaft_weights: bool = False,
    geoaft_observer: Callable[[Call], None] | None = None,
    **kwargs: Any,
) -> tuple[Tensor, Tensor | None]:
    adapter = getattr(module, ADAPTER, None)
    term = None if adapter is None or not adapter.enabled else adapter.term
    if geoaft_observer is not None:
        geoaft_observer(_translate(module, query, key, value, attention_mask, **kwargs))
    if term is None and not geoaft_weights:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **kwargs)

    call = _translate(module, query, key, value, attention_mask, **kwargs)
    if adapter is None or term is None or len(adapter.heads) == query.shape[1]:
        results = call.run(_NO_TERM if term is None else term, geoaft_weights)
    else:
        results = _on_some_heads(call, term, adapter.heads, geoaft_weights)
    return results[0].transpose(1, 2).contiguous(), results[1] if geoaft_weights else None


def _translate(
    module: Any,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    position_bias: Tensor | None = None,
    **_: Any,
) -> Call:
    if (group := q.shape[1] // k.shape[1]) > 1:
        k, v = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1)
    # Causality is implied only where there is no mask. A lone query is the newest token of a
    # cached sequence, and sees every key.
    is_causal = module.is_causal if is_causal is None else is_causal
    is_causal = bool(is_causal and mask is None and q.shape[2] > 1)
    bias = position_bias
    if mask is not None and mask.is_floating_point():
        additive, mask = mask, mask > torch.finfo(mask.dtype).min
        bias = additive.where(mask, 0) if bias is None else bias + additive.where(mask, 0)
    return Call(q, k, v, mask, bias, is_causal, scaling, dropout)


def _on_some_heads(
    call: Call, term: ScoreTerm, heads: list[int], with_weights: bool
) -> tuple[Tensor, ...]:
    others = [head for head in range(call.q.shape[1]) if head not in heads]
    joined = heads + others
    order = [joined.index(head) for head in range(len(joined))]
    adapted = call.only(heads).run(term, with_weights)
    plain = call.only(others).run(_NO_TERM, with_weights)
    return tuple(torch.cat(pair, 1)[:, order] for pair in zip(adapted, plain, strict=True))


class _Zero(Bilinear):
    def scores(self) -> Tensor:
        return torch.zeros(())


class _NoTerm(ScoreTerm):
    """Adds no columns to q and k, so `attention` hands them to stock SDPA as they are."""

    def form(self, q: Tensor, k: Tensor, support: Support = EVERY_KEY) -> Form:
        return _Zero(None, None)


_NO_TERM = _NoTerm(0)
