"""The preregistration format as a JSON Schema, for editors to complete and check."""

from typing import Any

from geoaft import registry
from geoaft.geometry.family import WithFamily
from geoaft.options import Options
from geoaft.protocol.schema import MethodEntry, Preregistration, RegimeEntry


def json_schema() -> dict[str, Any]:
    schema = Preregistration.model_json_schema()
    definitions = schema["$defs"]
    for entry, table, key in ((RegimeEntry, "task", "task"), (MethodEntry, "method", "kind")):
        block = definitions[entry.__name__]
        block["properties"][key]["enum"] = [*registry.REGISTRY[table], *registry.OUTSIDE[table]]
        block["allOf"] = []
        for name in block["properties"][key]["enum"]:
            own = _options(kind := registry.load_for_study(table, name), definitions)
            if table == "task" and (bare := kind.specialise({})) is not kind:  # with no model
                own["properties"] = _options(bare, definitions)["properties"] | own["properties"]
            own["properties"] |= dict.fromkeys(block["properties"], True)
            block["allOf"].append({"if": {"properties": {key: {"const": name}}}, "then": own})
    for name, definition in definitions.items():
        if "family" in definition.get("properties", {}):
            definitions[name] = definition | {
                "properties": _with_families(definition["properties"])
            }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _options(kind: type[Options], definitions: dict[str, Any]) -> dict[str, Any]:
    own = kind.model_json_schema()
    definitions |= own.pop("$defs", {})
    own.pop("required", None)  # a sweep or a grid may supply any of them
    if issubclass(kind, WithFamily):
        own["properties"] = _with_families(own["properties"])
    return own


def _with_families(properties: dict[str, Any]) -> dict[str, Any]:
    families = list(registry.REGISTRY["family"])
    for name in families:
        settings = registry.load("family", name).Settings.model_json_schema()["properties"]
        properties = settings | properties
    return properties | {"family": properties["family"] | {"enum": families}}
