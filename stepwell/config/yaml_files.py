"""Reading YAML so that no value is silently changed.

YAML 1.1 reads `010`, `no` and `2024_01` as 8, false and 202401. Here they stay text, and the
schema converts them by the type of their key. Where a key has no type, they are refused.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from stepwell.console import short_path
from stepwell.errors import InputError

WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
INTEGER = re.compile(r"[-+]?(0|[1-9]\d*)")
DECIMAL = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
AMBIGUOUS = re.compile(r"yes|no|on|off|[-+]?\d[\d_]*", re.IGNORECASE)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        # Given bytes, PyYAML follows a UTF-8 or UTF-16 byte-order mark.
        root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
        content = _value(root, untyped=False) if root else None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{short_path(path)}{line}: {error.problem}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{short_path(path)} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{short_path(path)} has an alias that refers to itself") from error
    if not isinstance(content, dict | None):
        raise InputError(f"{short_path(path)} must hold lines of `key: value`")
    return content or {}


def _value(node: yaml.Node, untyped: bool) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, untyped) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        return _mapping(node, untyped)
    assert isinstance(node, yaml.ScalarNode)
    text = node.value
    if node.style:
        return text
    if text.lower() in WORDS:
        return WORDS[text.lower()]
    if DECIMAL.fullmatch(text):
        return int(text) if INTEGER.fullmatch(text) else float(text)
    if untyped and AMBIGUOUS.fullmatch(text):
        raise _fault(node, f'{text} is ambiguous. Write "{text}", true, false or a plain number.')
    return text


def _mapping(node: yaml.MappingNode, untyped: bool) -> dict[str, Any]:
    untyped = untyped or any(key.value == "_target_" for key, _ in node.value)
    mapping: dict[str, Any] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _fault(key, "a key must be a plain name")
        if key.value in mapping:
            raise _fault(key, f"{key.value} is set twice")
        mapping[key.value] = _value(value, untyped or key.value == "args")
    merged = mapping.pop("<<", [])
    for base in merged if isinstance(merged, list) else [merged]:
        mapping = base | mapping
    return mapping


def _fault(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
