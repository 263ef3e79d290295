from typing import Any

from pydantic import ConfigDict, Field, field_validator, model_validator

from stepwell.schema.values import (
    CodeReference,
    CountFromZero,
    NotNegative,
    Section,
    UnknownKey,
)

# Keras callbacks that set the rate, and the scheduler that does the same job.
RATE_SETTERS = {"ReduceLROnPlateau": "plateau", "LearningRateScheduler": "custom"}


def rate_has_one_owner(scheduler: str = "custom") -> str:
    return f"sets the learning rate, which only the scheduler may do. Use scheduler={scheduler}."


class EarlyStopping(Section):
    patience: CountFromZero
    """Epochs without improvement before the run stops."""
    min_delta: NotNegative
    """A smaller gain is no improvement."""
    restore_best_weights: bool
    """Score the best model. With `false`, score the last."""


class Checkpoint(Section):
    """Keeps `best_model.keras`."""


class TensorBoard(Section):
    per_step: bool
    """Log the rate, gradient norm and loss scale at every step, too."""


class AddedCallback(Section):
    """Any Keras callback. The other keys are its arguments."""

    model_config = ConfigDict(extra="allow")

    target: CodeReference = Field(alias="_target_")

    @field_validator("target")
    @classmethod
    def _leave_the_rate_alone(cls, target: str) -> str:
        module, _, name = target.rpartition(".")
        if module.endswith("keras.callbacks") and name in RATE_SETTERS:
            raise ValueError(rate_has_one_owner(RATE_SETTERS[name]))
        return target


class Callbacks(Section):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, AddedCallback | None]

    early_stopping: EarlyStopping | None = None
    checkpoint: Checkpoint | None = None
    tensorboard: TensorBoard | None = None

    @model_validator(mode="before")
    @classmethod
    def _added_callbacks_name_a_target(cls, given: Any) -> Any:
        for name, block in given.items() if isinstance(given, dict) else ():
            has_target = isinstance(block, dict) and "_target_" in block
            if name not in cls.model_fields and block is not None and not has_target:
                raise UnknownKey(str(name), list(cls.model_fields))
        return given

    @property
    def added(self) -> dict[str, AddedCallback]:
        return {name: block for name, block in (self.model_extra or {}).items() if block}
