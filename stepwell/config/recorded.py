"""Reading a run's `config.yaml` as plain data, since it may be someone else's."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from stepwell.config.job import Composer
from stepwell.config.overrides import as_experiment, key_of
from stepwell.config.yaml_files import read_yaml
from stepwell.errors import InputError
from stepwell.run_folder import RunFolder
from stepwell.schema import OPTIONS, flatten
from stepwell.schema.data import AnyData


def flat_config(run: RunFolder) -> dict[str, Any]:
    return flatten(read_yaml(run.config))


def changed_defaults(config: dict[str, Any]) -> dict[str, Any]:
    """The default of each setting that has another value. Each option has defaults of its own."""
    names = {group: config.get(f"{group}.name") for group in OPTIONS}
    chosen = [f"{group}={name}" for group, name in names.items() if name in OPTIONS[group]]
    composer = Composer()
    usual = composer.unresolved(chosen[:1])
    others = {
        f"{g}.name": usual[f"{g}.name"]
        for g in names
        if names[g] not in (None, usual.get(f"{g}.name"))
    }
    defaults = (composer.unresolved(chosen) if others else usual) | others | {"data.name": "digits"}
    return {
        key: None if default == "???" else default
        for key, value in config.items()
        if (default := defaults.get(key)) not in ("auto", value) and value != [default]
    }


def data_settings(run: RunFolder, overrides: Sequence[str]) -> AnyData:
    """The run's data settings, and nothing else of its config, with `overrides` applied."""
    for line in overrides:
        if key_of(line).split(".")[0] != "data":
            raise InputError(f"{line} cannot apply to a trained model. Only data settings can.")
    with tempfile.TemporaryDirectory() as folder:
        only_data = Path(folder, "data.yaml")
        only_data.write_text(yaml.safe_dump({"data": read_yaml(run.config).get("data")}))
        return Composer().job([as_experiment(only_data), *overrides]).settings.data
