"""The options of work that GeoAFT judges and does not train: a user's command, or their results."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from geoaft.data.files.digests import digest
from geoaft.data.scores.tables import KEYS
from geoaft.errors import InputError, unknown
from geoaft.measures import Metric
from geoaft.options import Options
from geoaft.protocol.schema import Name, Resources

SUPPLIED = ("method", "seed", "output", "splits")
"""The placeholders that GeoAFT fills in. Any other is an option of the method or of the regime."""
_PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}|\{(\w+)\}")
_FACTS = ("diverged", "steps", "prediction", "target", "unit")  # the store has these of its own
_SCRIPTS = (".py", ".sh", ".r", ".jl")


def _a_path(name: str) -> str:
    if not name.strip() or "\0" in name:
        raise InputError(f"{name!r} names no file")
    return name


def _paths(value: Any, depth: int = 2) -> Any:
    """One message for each side of the union."""
    if isinstance(value, str):
        return _a_path(value)
    if not (depth and isinstance(value, Mapping) and value):
        raise InputError(
            "expected a file, or `METHOD: FILE` lines, or `METHOD: {SEED: FILE}` lines"
        )
    if depth == 1 and (
        bad := [k for k in value if not re.fullmatch(r"0|[1-9][0-9]{0,17}", f"{k}")]
    ):
        raise InputError(f"{bad[0]!r} is no seed; give a whole number from 0")
    return {str(key): _paths(each, depth - 1) for key, each in value.items()}


def _free_names(values: Any) -> Any:
    if taken := [name for name in values if name.lower() in (*KEYS, *_FACTS) or "*" in name]:
        raise InputError(f"{taken[0]!r} cannot name a metric; rename its column")
    return values


class _Scores(Options):
    metrics: Annotated[
        dict[Name, Literal["higher", "lower"]], Field(min_length=1), AfterValidator(_free_names)
    ]
    """Each column of scores, and which way is better. The first is the main metric."""

    def measures(self) -> dict[str, Metric]:
        """As far as they are known before any score is."""
        return {
            name: Metric(higher_is_better=better == "higher", per_example=True)
            for name, better in self.metrics.items()
        }


class _WithPlaceholders(Options, extra="allow"):
    """Any other key is a value for the command's placeholder of that name."""

    @model_validator(mode="after")
    def _single_values(self) -> Self:
        for key, value in self.placeholders.items():
            if key in SUPPLIED:
                raise InputError(f"GeoAFT fills in {{{key}}} itself; rename this option", key)
            if not isinstance(value, bool | int | float | str) or "\0" in str(value):
                raise InputError("expected one number or text, which is one argument", key)
        return self

    @property
    def placeholders(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class ExternalMethod(_WithPlaceholders):
    """A method that the user's own code trains."""

    trainable_parameters: Annotated[int, Field(ge=1)] | None = None
    """As you count them. A gate's `max_parameter_ratio` needs it."""
    allow_copies: bool = False
    """Whether its seeds may have equal scores, as those of a model that is not trained do."""


class External(_Scores, _WithPlaceholders):
    """Run a command for each method, trial and seed."""

    command: Annotated[tuple[str, ...], Field(min_length=1)]
    """The program and its arguments. It runs in the preregistration's folder, with no shell."""
    files: tuple[Annotated[str, AfterValidator(_a_path)], ...] = ()
    """The code and data to hash into the lock: files or folders."""
    resources: Resources = Resources()

    @model_validator(mode="after")
    def _can_hand_over(self) -> Self:
        if any("\0" in argument for argument in self.command):
            raise InputError("an argument cannot hold a NUL character", "command")
        if "output" not in self.wanted():
            raise InputError('it must write its scores to "{output}"; add that', "command")
        for key in self.placeholders.keys() - self.wanted():
            problem = unknown("key", key, type(self).model_fields)
            raise InputError(f"the command has no {{{key}}}, and there is {problem}", key)
        return self

    def wanted(self) -> set[str]:
        """The names of the command's placeholders."""
        return {m[2] for argument in self.command for m in _PLACEHOLDER.finditer(argument) if m[2]}

    def arguments(self, values: Mapping[str, Any]) -> list[str]:
        """Each argument stays one, and a value is never searched for placeholders."""
        known = self.placeholders | dict(values)

        def fill(found: re.Match[str]) -> str:
            value = known[found[2]] if found[2] else f"{{{found[1]}}}"
            return str(value).lower() if isinstance(value, bool) else str(value)

        return [_PLACEHOLDER.sub(fill, argument) for argument in self.command]

    def hashes(self, home: Path) -> dict[str, str]:
        """Of `files`, and of any script that the command names, so that none can be forgotten."""
        scripts = [each for each in self.command if each.lower().endswith(_SCRIPTS)]
        names = dict.fromkeys([*self.files, *(s for s in scripts if (home / s).is_file())])
        if absent := [name for name in names if not (home / name).exists()]:
            raise InputError(f"there is no {absent[0]} in {home.absolute()}", "files")
        return {name: digest(home / name) for name in names}


class Imported(_Scores):
    """Read results that were computed elsewhere."""

    results: Annotated[str | dict[str, str | dict[str, str]], BeforeValidator(_paths)]
    """One table, or a file for each method, or one for each of its seeds. `*` matches any text."""
    filter: str | None = None
    """In logs of lm-evaluation-harness that have several: the filter whose scores count."""
