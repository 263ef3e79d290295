"""The folders of config files, and how Hydra is given a file from one."""

import os
import re
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from stepwell.config.yaml_files import read_yaml
from stepwell.console import short_path
from stepwell.errors import InputError, suggest
from stepwell.schema import OPTIONS

BUILT_IN = Path(str(resources.files("stepwell.conf")))
GROUPS = (*OPTIONS, "callbacks", "experiment")
ALIASES = {"reducelronplateau": "plateau"}
BY_PATH = "file-"


def canonical(group: str, name: str, options: Iterable[str]) -> str:
    """The option that `name` stands for, in any letter case."""
    names = list(options)
    by_lower = {option.lower(): option for option in names}
    found = name if name in names else by_lower.get(ALIASES.get(name.lower(), name.lower()))
    if found is None:
        raise InputError(f"Unknown {group} '{name}'. {suggest(name, names)}")
    return found


def name_for_file(path: Path) -> str:
    """An experiment's name that stands for any path, in letters that Hydra leaves alone."""
    return BY_PATH + os.fsencode(path.absolute()).hex()


def file_for_name(name: str) -> Path | None:
    match = re.fullmatch(rf"(?:experiment/)?{BY_PATH}((?:[0-9a-f]{{2}}){{6,}})", name)
    return Path(os.fsdecode(bytes.fromhex(match[1]))) if match else None


def shadowed_files(folder: Path) -> list[Path]:
    """The user's files that Hydra passes over, since a built-in one has their name."""
    built_in = [path.relative_to(BUILT_IN) for path in sorted(BUILT_IN.rglob("*.yaml"))]
    return [
        folder / name
        for name in built_in
        # The same text is no loss, as in a checkout beside an installed stepwell.
        if (folder / name).is_file()
        and (folder / name).read_bytes() != (BUILT_IN / name).read_bytes()
    ]


class Source(FileConfigSource):
    @staticmethod
    def scheme() -> str:
        return "stepwell"

    def is_config(self, config_path: str) -> bool:
        return bool(file_for_name(config_path)) or super().is_config(config_path)

    def load_config(self, config_path: str) -> ConfigResult:
        path = file_for_name(config_path) or Path(self.path, self._normalize_file_name(config_path))
        content = read_yaml(path)
        # Without the mark and the padding of UTF-16, either of which would hide the header.
        start = re.sub(rb"[^\n -~]", b"", path.read_bytes()[:1024].replace(b"\r", b"\n")).decode()
        header = self._get_header_dict(start)
        if config_path.startswith("experiment/"):
            header["package"] = "_global_"
            content = _as_experiment(content, path)
        try:
            config = OmegaConf.create(content)
        except OmegaConfBaseException as error:
            raise InputError(
                f"{short_path(path)}: {error.full_key}: {str(error).splitlines()[0]}"
            ) from error
        return ConfigResult(self.provider, f"{self.scheme()}://{self.path}", config, header)


def _as_experiment(content: dict[str, Any], path: Path) -> dict[str, Any]:
    """Turn each way of choosing an option into Hydra's one: `override /GROUP: OPTION`.

    A run's `config.yaml` chooses by `name`, which is how it serves as an experiment.
    """
    for dotted in [key for key in content if "." in key]:
        *parents, last = dotted.split(".")
        node = content
        for parent in parents:
            node[parent] = (
                {"name": node[parent]}
                if isinstance(node.get(parent), str)
                else node.get(parent, {})
            )
            node = node[parent]
        if not isinstance(node, dict) or last in node:
            raise InputError(f"{short_path(path)}: {dotted} is set twice")
        node[last] = content.pop(dotted)
    entries, chosen = [], {}
    for entry in content.pop("defaults", None) or []:
        key = next(iter(entry), "") if isinstance(entry, dict) else ""
        group = key.removeprefix("override ").lstrip("/")
        if group in OPTIONS:
            chosen[group] = entry[key]
        else:
            entries.append(entry)
    for group in OPTIONS:
        block = content.get(group)
        if isinstance(block, str):
            chosen.setdefault(group, content.pop(group))
        elif isinstance(block, dict) and "name" in block:
            chosen.setdefault(group, block.pop("name"))
    for group, name in chosen.items():
        built_in = ALIASES.get(str(name).lower(), str(name).lower())
        entries.append({f"override /{group}": built_in if built_in in OPTIONS[group] else name})
    return content | {"defaults": entries}
