"""Reading YAML as people type it.

ruamel.yaml parses it as YAML 1.2, where `1e-3` is a number and `no` is a word. The tree is walked
here so that keys stay text, an error names its key, and aliases count towards the limit.
"""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.resolver import VersionedResolver

from geoaft.errors import InputError, under

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000
"""Counted with every alias written out."""

_TYPED = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}
"""Any other scalar, such as a date, is text."""
_NAME_LIKE = re.compile("[_box]")
"""`2024_01` and `0b10` are far likelier to be names or commits than numbers."""


class _Resolver(VersionedResolver):
    processing_version = (1, 2)  # whatever a `%YAML` line says


def read_yaml(path: Path) -> dict[str, Any]:
    with under(file=path):
        if not path.is_file():
            raise InputError("no such file")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"the file is larger than the limit of {MAX_BYTES:,} bytes")
        try:
            return _Reader().read(path.read_bytes())
        except MarkedYAMLError as error:
            raise InputError(_syntax_error(error)) from None
        except ReaderError as error:
            raise InputError(f"not text at byte {error.position}; save the file as UTF-8") from None
        except RecursionError:
            raise InputError("nested too deeply, or an alias contains itself") from None


def _syntax_error(error: MarkedYAMLError) -> str:
    line = f"line {error.problem_mark.line + 1}" if error.problem_mark else "YAML"
    text = error.problem_mark.buffer if error.problem_mark else None
    if text and (space := re.search(r"(^ *|:)\xa0", text, re.MULTILINE)):
        number = text.count("\n", 0, space.end()) + 1
        return f"line {number}: YAML does not take a no-break space for a space; retype it"
    if text and text.lstrip().startswith("```"):
        return f"{line}: ``` is Markdown, and not YAML; remove the lines that start with it"
    if "'\\t'" in str(error.problem):
        return f"{line}: YAML does not allow a tab here; use spaces"
    return f"{line}: {error.problem}; check the indentation, and quote text that holds ': ' or '#'"


class _Reader:
    """Reads one file, and counts its values."""

    def __init__(self) -> None:
        self.yaml, self.values = YAML(typ="safe", pure=True), 0
        self.yaml.Resolver = _Resolver
        self.yaml.composer.warn_double_anchors = False  # YAML allows it, and the later one holds

    def read(self, content: bytes) -> dict[str, Any]:
        try:
            root = self.yaml.compose(content)
        except AssertionError:  # how the library refuses a version
            raise InputError("this version of YAML is unknown; remove the `%YAML` line") from None
        if not isinstance(root, MappingNode):
            raise InputError("expected `key: value` lines, starting with `format: 1`")
        return self._mapping(root)

    def _value(self, node: Node) -> Any:
        self.values += 1
        if self.values > MAX_VALUES:
            raise InputError(f"the file holds more than the limit of {MAX_VALUES:,} values")
        if isinstance(node, MappingNode):
            return self._mapping(node)
        if isinstance(node, SequenceNode):
            return [self._value(item) for item in node.value]
        return self._scalar(node)

    def _scalar(self, node: Node) -> Any:
        if node.tag not in _TYPED or _NAME_LIKE.search(node.value):
            return node.value
        try:
            return self.yaml.constructor.construct_object(node)
        except ValueError, LookupError:  # thousands of digits, or a tag that does not fit
            raise InputError(f"cannot read {node.value!r:.60}; if it is text, quote it") from None

    def _mapping(self, node: MappingNode) -> dict[str, Any]:
        own: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for key_node, value_node in node.value:
            line = key_node.start_mark.line + 1
            if not isinstance(key := key_node.value, str):
                raise InputError(f"line {line}: a key must be plain text")
            if key in own:
                raise InputError(f"given twice, on lines {lines[key]} and {line}; keep one", key)
            with under(key):
                own[key], lines[key] = self._value(value_node), line
        parents = own.pop("<<", [])
        for parent in parents if isinstance(parents, list) else [parents]:
            if not isinstance(parent, dict):
                raise InputError("only an alias of `key: value` lines can be merged", "<<")
            own = parent | own
        return own
