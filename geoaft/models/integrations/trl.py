"""TRL's reference model, where that is a frozen copy of a trained PEFT adapter.

Its trainers add the copy as "ref", and make it active for the reference's passes. GeoAFT has no
named adapters, so it is copied at that moment too, and swapped in while "ref" is active.
"""

from functools import partial
from typing import Any

from peft import PeftModel
from torch import Tensor

from geoaft.models.state import adapter_tensors
from geoaft.models.trainable import trained_tensors
from geoaft.models.unwrapping import pretrained

_REFERENCE = "ref"
_ASIDE = "geoaft_set_aside"
"""The attribute that holds the values not in use: the reference's, or the policy's."""


def extend(model: PeftModel) -> None:
    vars(model).update(
        add_adapter=partial(_add_adapter, model), set_adapter=partial(_set_adapter, model)
    )


def _add_adapter(model: PeftModel, adapter_name: str, *args: Any, **kwargs: Any) -> None:
    type(model).add_adapter(model, adapter_name, *args, **kwargs)
    if adapter_name == _REFERENCE and model.active_adapter != _REFERENCE:
        vars(model)[_ASIDE] = [(tensor, tensor.detach().clone()) for tensor in _changing(model)]


def _set_adapter(model: PeftModel, adapter_name: str, *args: Any, **kwargs: Any) -> None:
    swap = (model.active_adapter == _REFERENCE) != (adapter_name == _REFERENCE)
    type(model).set_adapter(model, adapter_name, *args, **kwargs)
    # Not a copy in place, which would spoil the policy's pass that awaits its backward.
    for tensor, aside in vars(model).get(_ASIDE, ()) if swap else ():
        tensor.data, aside.data = aside.data.to(tensor), tensor.data


def _changing(model: PeftModel) -> set[Tensor]:
    inner = pretrained(model)
    tensors = adapter_tensors(inner) | trained_tensors(inner)
    return {tensor for tensor in tensors.values() if tensor.requires_grad}
