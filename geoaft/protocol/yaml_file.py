"""Reading YAML as people type it.

Scalars follow YAML 1.2, where `1e-3` is a number and `no` is a word; PyYAML alone follows 1.1.
Keys are always text, and a repeated key is refused, where PyYAML would keep the last.
"""

import re
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from geoaft.errors import InputError, under

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000
"""Counted with every alias written out."""

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+\.?[0-9]*)([eE][-+]?[0-9]+)?")


def read_yaml(path: Path) -> dict[str, Any]:
    with under(file=path):
        if not path.is_file():
            raise InputError("no such file")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"the file is larger than the limit of {MAX_BYTES:,} bytes")
        try:
            root = yaml.compose(path.read_bytes(), yaml.BaseLoader)
            if not isinstance(root, yaml.MappingNode):
                raise InputError("expected `key: value` lines, starting with `format: 1`")
            return _mapping(root, count())
        except yaml.MarkedYAMLError as error:
            raise InputError(_syntax_error(error)) from None
        except yaml.reader.ReaderError as error:
            raise InputError(f"not text at byte {error.position}; save the file as UTF-8") from None
        except RecursionError:
            raise InputError("nested too deeply, or an alias contains itself") from None


def _syntax_error(error: yaml.MarkedYAMLError) -> str:
    line = f"line {error.problem_mark.line + 1}" if error.problem_mark else "YAML"
    text = error.problem_mark.buffer if error.problem_mark else None
    if text and (space := re.search(r"(^ *|:)\xa0", text, re.MULTILINE)):
        number = text.count("\n", 0, space.end()) + 1
        return f"line {number}: YAML does not take a no-break space for a space; retype it"
    if "'\\t'" in str(error.problem):
        return f"{line}: YAML does not allow a tab here; use spaces"
    return f"{line}: {error.problem}; check the indentation, and quote text that holds ': ' or '#'"


def _value(node: yaml.Node, counter: "count[int]") -> Any:
    if next(counter) > MAX_VALUES:
        raise InputError(f"the file holds more than the limit of {MAX_VALUES:,} values")
    if isinstance(node, yaml.MappingNode):
        return _mapping(node, counter)
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, counter) for item in node.value]
    assert isinstance(node, yaml.ScalarNode)
    text = node.value
    if node.style:  # quoted, or a block
        return text
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else _WORDS.get(text.lower(), text)


def _mapping(node: yaml.MappingNode, counter: "count[int]") -> dict[str, Any]:
    own: dict[str, Any] = {}
    lines: dict[str, int] = {}
    for key_node, value_node in node.value:
        line = key_node.start_mark.line + 1
        if not isinstance(key := key_node.value, str):
            raise InputError(f"line {line}: a key must be plain text")
        if key in own:
            raise InputError(f"given twice, on lines {lines[key]} and {line}; keep one", key)
        with under(key):
            own[key], lines[key] = _value(value_node, counter), line
    parents = own.pop("<<", [])
    for parent in parents if isinstance(parents, list) else [parents]:
        if not isinstance(parent, dict):
            raise InputError("only an alias of `key: value` lines can be merged", "<<")
        own = parent | own
    return own
