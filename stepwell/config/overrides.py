"""Turning overrides as people type them into ones that Hydra reads as they were meant."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from stepwell.config.sources import GROUPS, canonical, file_for_name, name_for_file
from stepwell.errors import InputError

TEXT_KEY = re.compile(
    r"\w+\.path|data\.(target|group)|paths\.\w+|hydra\.(run|sweep)\.dir|.*\._target_|experiment"
)
HYDRA_SYNTAX = re.compile(r"""null$|['"\[]|(glob|choice)\(|.*\$\{""")


def parse(line: str) -> Override:
    try:
        return OverridesParser.create().parse_override(line)
    except HydraException as error:
        key, has_value, value = line.partition("=")
        if not has_value or not re.fullmatch(r"[+~]*[\w.@/-]+", key):
            raise InputError(
                f"'{line}' is not an override. Write KEY=VALUE, with no spaces."
            ) from error
        raise InputError(
            f"Cannot read {line}. If it is text, type: {as_typed(key, value)}"
        ) from error


def key_of(line: str) -> str:
    return line.partition("=")[0].lstrip("+")


def as_experiment(path: Path) -> str:
    return f"experiment={quoted(str(path))}"


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def as_typed(key: str, text: str) -> str:
    """An override that gives `key` this text, as it is typed in a shell."""
    line = f"{key}={quoted(text)}"
    return shlex.quote(line) if re.search(r'["$`\\!]', line) else f'"{line}"'


def quote_text(line: str, is_sweep: bool) -> str:
    """Quote a path or a name, whose commas, brackets and digits Hydra would read as syntax."""
    key, has_value, value = line.partition("=")
    if not has_value or not TEXT_KEY.fullmatch(key.lstrip("+")) or HYDRA_SYNTAX.match(value):
        return line
    is_one = not is_sweep or key.startswith("hydra.") or Path(value).expanduser().exists()
    return f"{key}={','.join(map(quoted, [value] if is_one else value.split(',')))}"


def normalise(line: str, options: Callable[[str], list[str]]) -> str:
    """One job's override, in the form that Hydra composes with no complaint of its own."""
    override = parse(line := quote_text(line, is_sweep=False))
    key = override.key_or_group
    if override.is_sweep_override():
        value = line.partition("=")[2]
        raise InputError(
            f"{line} has several values. Add -m to sweep them, write {key}=[{value}] for a list, "
            f"or type {as_typed(key, value)} for text."
        )
    if override.is_delete() or key.split("/")[0].split(".")[0] == "hydra":
        return line
    group = key.removesuffix(".name")
    if group in GROUPS or options(group):
        if override.value() is None:
            return f"~{group}" if group != "experiment" else ""
        name = _option(group, override.get_value_element_as_str().strip("'\""), override, options)
        return f"{'+' * (group not in GROUPS and override.is_add())}{group}={name}"
    # Forced, so that an unknown key reaches the schema, which can name the right spelling.
    return f"++{line.lstrip('+')}"


def _option(group: str, name: str, override: Override, options: Callable[[str], list[str]]) -> str:
    if group == "experiment" and not file_for_name(name):
        path = Path(str(override.value())).expanduser()
        if path.is_file():
            return name_for_file(path)
        if name.endswith((".yaml", ".yml")) and name.removesuffix(".yaml") not in options(group):
            raise InputError(f"experiment names the file '{path}', which does not exist")
    if "/" in name or file_for_name(name):
        return name
    return canonical(group, name.removesuffix(".yaml"), options(group))
