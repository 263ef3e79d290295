"""The typed, validated settings that all code below the config layer sees."""

from collections.abc import Mapping
from typing import Any, Self, cast, get_args

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import ErrorDetails

from stepwell.errors import InputError, KeyNotInOption, MissingSetting, suggest
from stepwell.schema.augment import Augment
from stepwell.schema.callbacks import Callbacks
from stepwell.schema.data import AnyData
from stepwell.schema.model import AnyModel
from stepwell.schema.optimizer import AnyOptimizer
from stepwell.schema.scheduler import AnyScheduler
from stepwell.schema.search import AnySearch
from stepwell.schema.train import Paths, Train
from stepwell.schema.values import Section, Seed, UnknownKey, show


class Settings(Section):
    seed: Seed
    """Seeds the weights, the order of rows, dropout and augmentation."""
    data: AnyData = Field(discriminator="name")
    model: AnyModel = Field(discriminator="name")
    augment: Augment = Field(discriminator="name")
    optimizer: AnyOptimizer = Field(discriminator="name")
    scheduler: AnyScheduler = Field(discriminator="name")
    train: Train
    callbacks: Callbacks = Field(default_factory=lambda: Callbacks.model_validate({}))
    paths: Paths
    # It is about the sweep, so no run's config.yaml holds it.
    search: AnySearch = Field(discriminator="name", exclude=True)

    def tree(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, warnings=False)

    def flat(self) -> dict[str, Any]:
        return flatten(self.tree())

    def having(self, values: Mapping[str, Any]) -> Self:
        """A copy with new values for keys such as `train.threads`."""
        changed = self
        for key, value in values.items():
            group, name = key.split(".")
            section = getattr(changed, group).model_copy(update={name: value})
            changed = changed.model_copy(update={group: section})
        return changed


# For each config group, the section that each of its options must fit.
OPTIONS: dict[str, dict[str, type[BaseModel]]] = {
    group: {
        name: section
        for section in get_args(field.annotation) or cast(Any, [field.annotation])
        for name in get_args(section.model_fields["name"].annotation)
    }
    for group, field in Settings.model_fields.items()
    if field.discriminator
}

EXPECTED = {
    "bool": "true or false",
    "string": "text (put it in quotes)",
    "list": "a list such as [a,b]",
    "dict": "a block of keys",
    "model": "a block of keys",
    "too": "one or two numbers",
}


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def validate(tree: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(tree)
    except ValidationError as failure:
        errors = failure.errors()
    # A misspelt key may be why another is missing, so it is told first.
    errors.sort(key=_is_missing)
    raise _explain(errors[0], tree)


def _is_missing(error: ErrorDetails) -> bool:
    return error["type"] == "missing"


def _explain(error: ErrorDetails, tree: dict[str, Any]) -> InputError:
    path = [part for part in error["loc"] if isinstance(part, str)]
    # Pydantic puts the option's name after the group's.
    option = path.pop(1) if len(path) > 1 and path[0] in OPTIONS else None
    key, given, cause = ".".join(path), error["input"], error.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKey):
        return _unknown_key(path, option, cause, tree)
    if error["type"].startswith("union_tag"):
        name = str(given.get("name", "")) if isinstance(given, dict) else str(given)
        return InputError(f"{key}.name must be a built-in {key}. {suggest(name, OPTIONS[key])}")
    if _is_missing(error):
        needer = f"{path[0]}={option}" if option else "The config"
        return MissingSetting(f"{needer} needs {key}. Add {key}=...")
    if cause is not None:
        # A check across keys names them itself.
        return InputError(str(cause) if str(cause).startswith(f"{key}.") else f"{key} {cause}")
    expected = EXPECTED.get(error["type"].partition("_")[0], f"valid ({error['msg']})")
    return InputError(f"{key} must be {expected}, got {show(given)}")


def _unknown_key(
    path: list[str], option: str | None, unknown: UnknownKey, tree: dict[str, Any]
) -> InputError:
    key = ".".join([*path, unknown.key])
    hint = suggest(unknown.key, unknown.known, "Settings")
    if option and len(path) == 1:
        group = path[0]
        owners = [
            name for name, section in OPTIONS[group].items() if unknown.key in section.model_fields
        ]
        if owners:
            return KeyNotInOption(
                f"{key} is not a setting of {group}={option}. "
                f"Remove it, or choose {group}={' or '.join(owners)}.",
                key,
            )
    if path == ["callbacks"]:
        return InputError(f"Unknown callback {key}. {hint}. To add one, set {key}._target_.")
    elsewhere = [
        other for other in flatten(tree) if other.endswith(f".{unknown.key}") and other != key
    ]
    if elsewhere:
        hint = f"Did you mean '{elsewhere[0]}'?"
    where = f" for {path[0]}={option}" if option else ""
    return InputError(f"Unknown setting {key}{where}. {hint}")
