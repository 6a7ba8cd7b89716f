"""The base of every block of options that a user writes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, model_validator

from geoaft.errors import InputError, unknown
from geoaft.registry import Component

_TRUTHS = (bool, bool | None)
_PLAIN_WORDS = {
    "missing": "this key is required; add it",
    "dict_type": "expected indented `key: value` lines",
    "model_type": "expected indented `key: value` lines",
    "tuple_type": "expected a list, such as [a, b]",
}


class Start:
    """Marks an option that only sets starting values. Trials that differ in it share a batch."""


@dataclass(frozen=True)
class Earlier:
    """Marks an option that older locks lack, with the value that keeps their studies as frozen."""

    value: Any


class Options(BaseModel):
    """Typed, frozen options. An unknown key is refused, with the nearest known one."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @classmethod
    def specialise(cls, values: Mapping[str, Any]) -> type[Self]:
        """The class that validates these values, where one option decides which others exist."""
        return cls

    @classmethod
    def parse(cls, values: Any, *, from_lock: bool = False) -> Self:
        """Validate, and raise the first fault as an InputError that carries its key.

        A lock spells out every option that there was, so one that it lacks takes its `Earlier`.
        """
        target = cls.specialise(values) if isinstance(values, Mapping) else cls
        try:
            return target.model_validate(values, context={"from_lock": from_lock})
        except ValidationError as error:
            fault = error.errors()[0]
            cause = fault.get("ctx", {}).get("error")
            key = [part for part in fault["loc"] if part != "[key]"]
            if isinstance(cause, InputError):
                raise InputError(cause.problem, *key, *cause.key) from None
            message = f"{fault['msg'][0].lower()}{fault['msg'][1:]}; got {fault['input']!r:.60}"
            if fault["input"] is None:
                message = "a value is missing; give one, or remove the key"
            raise InputError(_PLAIN_WORDS.get(fault["type"], message), *key) from None

    @model_validator(mode="before")
    @classmethod
    def _refuse_strays(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            for key, value in values.items():
                field = cls.model_fields.get(key)
                if field is None and cls.model_config["extra"] == "forbid":
                    raise InputError(unknown("key", key, cls.model_fields), key)
                if field and isinstance(value, bool) and field.annotation not in _TRUTHS:
                    raise InputError("true and false are not values of this key", key)
        return values

    @model_validator(mode="before")
    @classmethod
    def _fill_earlier(cls, values: Any, info: ValidationInfo) -> Any:
        if not (isinstance(values, Mapping) and (info.context or {}).get("from_lock")):
            return values
        marks = ((key, mark) for key, field in cls.model_fields.items() for mark in field.metadata)
        return {key: mark.value for key, mark in marks if isinstance(mark, Earlier)} | dict(values)

    def components(self) -> list[Component]:
        """The registry entries that these options name. Their code is part of a cell's identity."""
        return []

    def beyond_start(self) -> str:
        """The options that shape a module, as text that is equal where modules can be stacked."""
        fields = type(self).model_fields
        starts = {name for name, field in fields.items() if Start in field.metadata}
        return self.model_dump_json(exclude=starts)
