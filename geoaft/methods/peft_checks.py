"""Refusing PEFT options that would not do what they say.

PEFT passes over most of what it cannot use, and its types differ in what that is. So each option,
and each name in one, is tried: a model built with another value must compute something else.
"""

import re
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any

from geoaft.errors import InputError, under, unknown
from geoaft.methods.method import Method
from geoaft.methods.peft_method import Peft, config_fields

_STARTS_FROM_DATA = ("astra", "corda", "eva", "lora_ga")
_NEEDS = {
    "alora_invocation_tokens": "token ids, which the adapted layers do not see",
    "arrow_config": "adapters that are already trained",
    "kasa_config": "a loss of its own",
    "layer_replication": "layers that the model lacks",
    "megatron_config": "Megatron's layers",
    "monteclora_config": "a loss of its own",
    "sample_at_inference": "random draws in scoring",
    "trainable_token_indices": "the embeddings, which are below the adapted layers",
    "use_asa": "a step of its own after the optimiser's",
}
_MODULE_NAMES = ("target_modules", "exclude_modules", "feedforward_modules", "modules_to_save")
_LAYER_NUMBER = re.compile(r"(^|\.)[(\[?:]*\d")
_ALTERNATIVE = re.compile(r"(?<![^(|:])\w+(?![^|)])")
_NEARLY_ALWAYS = 0.999

Key = tuple[str, ...]


def check_options(
    method: Peft, modules: Collection[str], is_cut: bool, behaviour: Callable[[Method], str]
) -> None:
    """`modules` names those of the adapted layers, and `is_cut` says that there are layers below.

    `behaviour` builds a model with a method in it, and digests what that computes in training.
    """
    declared = config_fields(method.peft_type)
    given = {k: v for k, v in method.options.items() if v != declared[k].default}
    for key, value in given.items():
        with under(key):
            _check_value(key, value, declared[key].type)
            _check_supported(key, value)
            if is_cut:
                _check_no_layer_numbers(key, value)
            if key in _MODULE_NAMES:
                _check_names(value, modules)
    with warnings.catch_warnings(action="ignore"):
        _check_effects(method, given, behaviour)


def _check_value(key: str, value: Any, annotation: object) -> None:
    if annotation in (bool, "bool") and not isinstance(value, bool):
        raise InputError(f"expected true or false; got {value!r}")
    if key.endswith("dropout") and not (type(value) in (int, float) and 0 <= value < 1):
        raise InputError(f"expected a probability below 1; got {value!r}")


def _check_supported(key: str, value: Any) -> None:
    if key in _NEEDS and value is not None:
        raise InputError(f"needs {_NEEDS[key]}, so a study cannot run it; leave it out")
    if key == "init_lora_weights" and str(value).lower().startswith(_STARTS_FROM_DATA):
        raise InputError(
            f"{value!r} needs a pass of its own over the data, which a study does not make; "
            "choose one that reads only the weights, such as pissa or olora"
        )


def _check_no_layer_numbers(key: str, value: Any) -> None:
    """PEFT would count from the first adapted layer, where the user counts from the model's."""
    names = value if isinstance(value, list | dict) else [value]
    holds_names = key in (*_MODULE_NAMES, "target_parameters") or isinstance(value, dict)
    if key == "layers_to_transform" or (
        holds_names and any(_LAYER_NUMBER.search(str(name)) for name in names)
    ):
        raise InputError(
            "picks layers by number, but the regime's `layers` has cut off the lower ones; "
            "leave the numbers out, or give the regime `layers: all`"
        )


def _check_names(value: Any, modules: Collection[str]) -> None:
    """A list holds ends of modules' names. A string is a regular expression, as in PEFT."""
    if isinstance(value, list):
        strays = [n for n in value if not any(f".{m}".endswith(f".{n}") for m in modules)]
    else:
        words = _ALTERNATIVE.findall(str(value))
        strays = [word for word in words if not any(word in module for module in modules)]
    for name in strays:
        known = {module.rpartition(".")[2] for module in modules if not module[-1].isdigit()}
        raise InputError(unknown("adapted module", name, known))


def _check_effects(method: Peft, given: dict[str, Any], behaviour: Callable[[Method], str]) -> None:
    def differs(options: dict[str, Any], if_refused: bool) -> bool:
        own = method.model_dump(include=set(Peft.model_fields))
        try:
            return behaviour(Peft.parse(own | options)) != expected
        except InputError:
            return if_refused

    expected = behaviour(method)
    if behaviour(method) != expected:
        raise InputError("two fits from one seed would differ; give PEFT's own seed option a value")
    for key, (without, *larger) in _variations(given):
        if _only_selects(key, given) or differs(without, if_refused=True):
            continue
        if not any(differs(options, if_refused=False) for options in larger):
            raise InputError(
                f"changes nothing in {method.peft_type} on this model, with these options; "
                "correct it or leave it out",
                *key,
            )


def _only_selects(key: Key, given: dict[str, Any]) -> bool:
    """It may spell out PEFT's default for this model, and PEFT refuses it if it selects nothing."""
    if key[0] == "target_modules":
        return isinstance(given[key[0]], str) or len(given[key[0]]) == 1
    return key[0] == "layers_pattern" and "layers_to_transform" in given


def _variations(options: dict[str, Any]) -> Iterator[tuple[Key, list[dict[str, Any]]]]:
    """Each option or item of one, and the options without it and, if it is a number, with more."""
    for name, value in options.items():
        if isinstance(value, dict):
            for key, others in _variations(value):
                yield (name, *key), [options | {name: other} for other in others]
        elif isinstance(value, list):
            for item in value:
                yield (name, str(item)), [options | {name: [x for x in value if x != item]}]
        else:
            others = [{k: v for k, v in options.items() if k != name}]
            if type(value) in (int, float):  # a rare dropout may drop nothing in one trial
                larger = _NEARLY_ALWAYS if str(name).endswith("dropout") else 2 * value
                others.append(options | {name: larger})
            yield (name,), others
