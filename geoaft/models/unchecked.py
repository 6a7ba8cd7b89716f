"""Refusing the model types that transformers has, and on which no adapter was ever checked."""

from functools import cache
from pathlib import Path

from transformers import PreTrainedModel

from geoaft.errors import InputError

LIST = Path(__file__).with_name("unchecked_types.txt")
"""One model type a line. `make sweep` writes it."""


@cache
def unchecked_types() -> frozenset[str]:
    return frozenset(LIST.read_text().split())


def refuse_if_unchecked(model: PreTrainedModel) -> None:
    if (model_type := model.config.model_type) in unchecked_types():
        raise InputError(
            f"{type(model).__name__} is unsupported: no adapter has been checked on the model type "
            f"{model_type!r}, so it might compute wrong results; choose another from "
            "docs/models.md or, outside a study, attach GeoAFTConfig(allow_unchecked=True) and "
            "check it yourself"
        )
