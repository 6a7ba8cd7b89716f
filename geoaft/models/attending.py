"""The function that transformers' attention interface calls in an adapted model."""

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, cast

import torch
from torch import Tensor, nn
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from geoaft.errors import InputError
from geoaft.geometry.attention import attention, attention_weights, soft_capped
from geoaft.geometry.forms import Bilinear, Form
from geoaft.geometry.heads import pair_dot, ungrouped
from geoaft.geometry.support import EVERY_KEY, Support, valid_pairs
from geoaft.geometry.term import ScoreTerm
from geoaft.kernels.centring import centred
from geoaft.models.interface import eager_attention
from geoaft.models.unwrapping import ADAPTER

_FOR_OTHER_KERNELS = {"sliding_window", "position_ids", "deterministic", "output_attentions"}
"""Only flash attention reads these. For `sdpa` and `eager`, windows and packing are in the mask."""
PLAIN_ATTENTION = "_plain_attention"
"""An attention module's attribute that may hold a faster stand-in for `sdpa`."""
NARROW = "_narrow"
"""One that may hold a `narrowing.Narrow`."""


@dataclass(frozen=True)
class Call:
    """One attention call in `geoaft.attention`'s terms."""

    q: Tensor
    k: Tensor
    v: Tensor
    mask: Tensor | None
    bias: Tensor | None
    is_causal: bool
    scale: float | None
    dropout: float
    softcap: float | None
    sinks: Tensor | None

    def ungrouped(self) -> Call:
        """With a head of keys and of values for every head of queries."""
        return replace(self, k=ungrouped(self.k, self.q), v=ungrouped(self.v, self.q))

    def only(self, heads: list[int]) -> Call:
        if len(heads) == self.q.shape[1]:
            return self
        tensors = {name: getattr(self, name) for name in ("q", "k", "v", "mask", "bias")}
        per_head = {name: t for name, t in tensors.items() if t is not None and t.shape[1] > 1}
        sinks = None if self.sinks is None else self.sinks[heads]
        return replace(self, sinks=sinks, **{name: t[:, heads] for name, t in per_head.items()})

    def scale_and_bias(self) -> tuple[float | None, Tensor | None]:
        """The model's own scores as scale · q·k + bias.

        Capped scores are all bias: what a cap takes off can be large enough to read as a mask.
        """
        if self.softcap is None:
            return self.scale, self.bias
        scores = pair_dot(self.q.float(), self.k.float()) * (self.scale or self.q.shape[3] ** -0.5)
        capped = soft_capped(scores, self.softcap)
        return 0.0, capped if self.bias is None else capped + self.bias

    def run(self, term: ScoreTerm, with_weights: bool) -> tuple[Tensor, ...]:
        """The output as (batch, heads, queries, width), then the weights if they are wanted."""
        q, k, v, rules = self.q, self.k, self.v, (term, self.mask, self.is_causal)
        options = {name: getattr(self, name) for name in ("scale", "bias", "softcap", "sinks")}
        if not with_weights:
            return (attention(q, k, v, *rules, dropout=self.dropout, **options),)
        weights = attention_weights(q, k, *rules, **options)
        weights = nn.functional.dropout(weights.to(v.dtype), self.dropout)
        return weights @ ungrouped(v, q), weights


class _Current(threading.local):
    """What this thread's running attention module is asked for.

    Arguments cannot carry it, as some modules pass none of theirs on to the interface.
    """

    is_eager = False
    with_weights = False
    passed_on: Collection[str] = ()
    """The arguments that the module was given and does not read."""
    reached = False
    """Whether the module has called `attend`."""
    observer: Callable[[nn.Module, Call], None] | None = None


current = _Current()


def narrowed(function: Callable[..., Any]) -> Callable[..., Any]:
    """An attention function that first cuts the queries and keys, where a study asks for it."""

    def call(module: nn.Module, query: Tensor, key: Tensor, *args: Any, **kwargs: Any) -> Any:
        if (narrow := getattr(module, NARROW, None)) is not None:
            query, key = narrow(query, key)
        return function(module, query, key, *args, **kwargs)

    return call


def attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    **kwargs: Any,
) -> tuple[Tensor, Tensor | None]:
    current.reached = True
    given = (module, query, key, value, attention_mask)
    adapter = getattr(module, ADAPTER, None)
    if adapter is not None and not adapter.enabled:
        adapter = None
    if adapter is not None and (query.dim() != 4 or query.shape[1::2] != adapter.shape):
        raise InputError(
            f"{type(module).__name__} is unsupported: its queries do not have the number and "
            "width of heads that it states"
        )
    term, with_weights = adapter and adapter.term, current.with_weights or current.is_eager
    # Also where the model's own function then runs: the module may have changed its arguments on
    # seeing an implementation that is neither `sdpa` nor `eager`.
    _check_arguments(module, kwargs)
    if current.observer is not None:
        current.observer(module, _translate(*given, **kwargs).ungrouped())
    if term is None:
        eager = eager_attention(type(module)) if current.is_eager else None
        sdpa = vars(module).get(PLAIN_ATTENTION, plain_attention)
        if own := eager or (None if with_weights else sdpa):
            return own(*given, **kwargs)  # type: ignore[no-any-return]

    call = _translate(*given, **kwargs)
    if adapter is None or term is None or len(adapter.heads) == query.shape[1]:
        results = call.run(_NO_TERM if term is None else term, with_weights)
    else:
        results = _on_some_heads(call.ungrouped(), term, adapter.heads, with_weights)
    return results[0].transpose(1, 2).contiguous(), results[1] if with_weights else None


def plain_attention(
    module: nn.Module, q: Tensor, k: Tensor, v: Tensor, attention_mask: Tensor | None, **kwargs: Any
) -> tuple[Tensor, None]:
    """transformers' `sdpa`, with accurate gradients where scores are large."""
    if q.dim() == 4:
        k = centred(q, k, kwargs.get("scaling") or q.shape[3] ** -0.5)
    return sdpa_attention_forward(module, q, k, v, attention_mask, **kwargs)


def _check_arguments(module: nn.Module, arguments: dict[str, Any]) -> None:
    """What the module only passes on is for other parts of the model, such as its loss."""
    for name, value in arguments.items():
        if not (value is None or name in _UNDERSTOOD or name in current.passed_on):
            raise InputError(
                f"{type(module).__name__} is unsupported: it passes `{name}` to its attention, "
                "which an adapter does not understand"
            )


def implies_causality(module: Any, q: Tensor, mask: Tensor | None, is_causal: bool | None) -> bool:
    """As `sdpa` does where there is no mask. A lone query is a cached text's newest token."""
    is_causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    return bool(is_causal and mask is None and q.shape[2] > 1)


def _translate(
    module: Any,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    *,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    position_bias: Tensor | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    sinks: Tensor | None = None,
    **_: Any,
) -> Call:
    if len(q) < len(k):  # learned queries serve every example
        q = q.expand(len(k), -1, -1, -1)
    is_causal = implies_causality(module, q, mask, is_causal) and not current.is_eager
    mask, bias = (t if t is None else t[(None,) * (4 - t.dim())] for t in (mask, position_bias))
    if mask is not None and mask.is_floating_point():
        additive, mask = mask, cast(Tensor, valid_pairs(None, mask))
        bias = additive.where(mask, 0) if bias is None else bias + additive.where(mask, 0)
    if sinks is not None:  # one for each query: the same as a sink of 0, with its row lowered
        lowered = -sinks.float().expand(-1, -1, -1, k.shape[2])
        bias, s_aux = lowered if bias is None else bias + lowered, lowered.new_zeros(q.shape[1])
    return Call(q, k, v, mask, bias, is_causal, scaling, dropout, softcap, s_aux)


_UNDERSTOOD = {*_translate.__kwdefaults__, *_FOR_OTHER_KERNELS}  # type: ignore[misc]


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
