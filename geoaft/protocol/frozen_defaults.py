"""Keeping a later release out of an amendment: only what the file changes may change."""

from collections.abc import Iterable, Mapping
from typing import Any

from geoaft import registry
from geoaft.errors import InputError
from geoaft.protocol.plan import Plan
from geoaft.protocol.schema import Plugin, provide

_OWN_KEYS = ("margin", "methods", "metric", "only_first", "one_at_a_time")
"""A regime's, and no options of its task."""
_DECIDING_KEYS = ("kind", "task", "family")  # they decide which other keys a block has


def keep_wording(plan: Plan, frozen: Plan) -> Plan:
    """`plan`, with the frozen wording of each method and regime that still means the same.

    An option or a fact about the data that was added since would otherwise be a difference: it
    would mark gates as amended, and train cells again.
    """
    new, old = plan.model_dump(mode="json"), frozen.model_dump(mode="json")
    for name, grid in plan.methods.items():
        was = frozen.methods.get(name)
        if (
            was
            and was.kind == grid.kind
            and grid.trials == tuple(_today("method", was.kind, t) for t in was.trials)
        ):
            new["methods"][name] = old["methods"][name]
            new["protocol"]["methods"][name] = old["protocol"]["methods"][name]
    kept = set()
    for name, regime in plan.regimes.items():
        if name not in frozen.regimes or regime.setting.runner:
            continue
        now, then = regime.setting, frozen.regimes[name].setting
        same_data = now.data.hashes == then.data.hashes
        if now.task == then.task and now.chosen() == _today("task", then.task, then.chosen()):
            kept.add(name)
            _keep_metrics(new["regimes"][name], old["regimes"][name], plan)
            setting, was_set = new["regimes"][name]["setting"], old["regimes"][name]["setting"]
            # A later pilot, or a clone without the pilots' record, moves no frozen split.
            same_pilots = now.options == _today("task", then.task, then.options)
            if same_pilots or same_data:
                setting["options"] = then.options
            if not then.changed_data(now.data) if same_pilots else same_data:
                is_as_before = new["regimes"][name]["metrics"] == old["regimes"][name]["metrics"]
                rows = {} if is_as_before else {"test_rows": now.data.test_rows}
                setting["data"] = was_set["data"] | rows
        elif same_data and then.data.piloted and not now.data.piloted:
            raise InputError(
                f"pilots had scored {then.data.piloted} of its examples, and piloted/ beside this "
                "file records none; restore that folder, so that none is tested",
                "regimes",
                then.stem,
            )
    for stem, entry in new["protocol"]["regimes"].items():
        if plan.named(stem) == frozen.named(stem) and kept.issuperset(plan.named(stem)):
            own = {key: entry[key] for key in _OWN_KEYS if key in entry}
            was_written = old["protocol"]["regimes"][stem]
            new["protocol"]["regimes"][stem] = {
                k: v for k, v in was_written.items() if k not in _OWN_KEYS
            } | own
    return Plan.parse(new, from_lock=True)


def _keep_metrics(new: dict[str, Any], old: dict[str, Any], plan: Plan) -> None:
    """A regime gains the metrics that were added since only if the study now names one."""
    named = {new["main_metric"], plan.protocol.search.metric}
    named |= {gate.metric for gate in plan.protocol.gates.values()}
    if named.isdisjoint(new["metrics"].keys() - old["metrics"].keys()):
        new["metrics"] = {k: v for k, v in new["metrics"].items() if k in old["metrics"]}
    new["trains_alone"] = old.get("trains_alone")


def _today(table: str, kind: str, options: dict[str, Any]) -> Any:
    """Frozen options as they read today, or None if an edited plug-in no longer takes them."""
    try:
        return (
            registry.load_for_study(table, kind)
            .parse(options, from_lock=True)
            .model_dump(mode="json")
        )
    except InputError:
        return None


def frozen_defaults(frozen: Plan, plugins: Mapping[str, Plugin]) -> dict[str, Any]:
    """The protocol, less the blocks that use a plug-in if one was edited: that edit is meant."""
    values, before = frozen.protocol.model_dump(mode="json"), frozen.protocol.plugins
    values["search"]["selection"] = frozen.protocol.search.selection
    for name, grid in frozen.methods.items():
        _add_newer(
            values["methods"][name], grid.trials[0], _today("method", grid.kind, grid.trials[0])
        )
    for setting in (regime.setting for regime in frozen.regimes.values()):
        today = _today("task", setting.task, setting.options)
        _add_newer(values["regimes"][setting.stem], setting.options, today)
    if any(plugins.get(name) != was for name, was in before.items()):
        for name, grid in frozen.methods.items():
            if provide(before, grid.uses):
                del values["methods"][name]
        for regime in frozen.regimes.values():
            if provide(before, regime.setting.uses):
                values["regimes"].pop(regime.setting.stem, None)
    return values


def _add_newer(block: Any, then: Any, today: Any) -> None:
    """Give a frozen block the options that were added since, as its study runs with them."""
    if all(isinstance(each, dict) for each in (block, then, today)):
        for key, value in today.items():
            if key in then:
                _add_newer(block.get(key), then[key], value)
            else:
                block[key] = value


def keep_defaults(new: Any, old: Any, frozen: Any, outer_axes: Iterable[str] = ()) -> Any:
    """`new`, with each key that neither it nor `old` spells out set to its frozen default."""
    if not all(isinstance(block, dict) for block in (new, old, frozen)):
        return new
    axes = {*outer_axes, *_keys(new.get("grid")), *_keys(new.get("sweep"))}
    if any(new.get(key) != old.get(key) or key in axes for key in _DECIDING_KEYS):
        return new
    dotted = [axis.split(".", 1) for axis in axes if "." in axis]
    stated = {*old, *axes, "grid", "metric", "base"}  # the last three follow from other keys
    if "training.epochs" in axes or "epochs" in _keys(new.get("training")):
        stated.add("steps")
    defaults = {key: value for key, value in frozen.items() if key not in stated}
    for key, value in ({block: {} for block, _ in dotted} | new).items():
        inner = [rest for block, rest in dotted if block == key]
        is_axes = key in ("grid", "sweep")
        defaults[key] = (
            value if is_axes else keep_defaults(value, old.get(key, {}), frozen.get(key), inner)
        )
    return defaults


def _keys(block: Any) -> list[str]:
    return list(block) if isinstance(block, dict) else []
