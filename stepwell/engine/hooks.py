"""Making the run's Keras callbacks, and driving them."""

import io
import math
import numbers
from pathlib import Path
from typing import Any

import keras
import numpy as np

from stepwell import callbacks, checkpoints, internals, user_code
from stepwell.engine.network import Network
from stepwell.engine.update import Updater
from stepwell.errors import InputError, StepwellError, TrainingFailed, suggest
from stepwell.monitor import metric_names
from stepwell.schema import scheduler
from stepwell.schema.callbacks import RATE_SETTERS, AddedCallback, rate_has_one_owner

BATCH_HOOKS = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")
# Keras' callbacks that judge epochs offer no state, but keep it in these attributes.
KERAS_JUDGES = (keras.callbacks.EarlyStopping, keras.callbacks.ModelCheckpoint)
KERAS_STATE = ("best", "wait", "best_epoch", "best_weights")


class Hooks:
    """The user's callbacks run first, so that what they add to the logs is recorded."""

    def __init__(self, network: Network, updater: Updater, folder: Path) -> None:
        plan, settings = network.plan, network.plan.settings
        self.optimizer = updater.groups[0].optimizer
        self.added = {
            name: _make_added(name, block, network)
            for name, block in settings.callbacks.added.items()
        }
        self.checkpoint = callbacks.Checkpoint(
            network.saved,
            folder / settings.paths.saved_models_dir,
            plan.monitor,
            keep_best=settings.callbacks.checkpoint is not None,
        )
        self.plateau = _make_plateau(network)
        stopping, board = settings.callbacks.early_stopping, settings.callbacks.tensorboard
        self.early_stopping = None
        if stopping and plan.monitor:
            self.early_stopping = callbacks.EarlyStopping(
                plan.monitor, stopping.patience, stopping.min_delta
            )
        self.tensorboard = None
        if board:
            self.tensorboard = callbacks.TensorBoard(
                folder / settings.paths.logs_dir, board.per_step
            )
        built_in = {
            "plateau": self.plateau,
            "early_stopping": self.early_stopping,
            "checkpoint": self.checkpoint,
            "tensorboard": self.tensorboard,
        }
        self.all = {f"callbacks.{name}": callback for name, callback in self.added.items()}
        self.all |= {name: callback for name, callback in built_in.items() if callback}
        self.model = _model_for_callbacks(network, self.optimizer, compiled=bool(self.added))
        for callback in self.all.values():
            callback.set_model(self.model)
            steps = plan.timeline.steps_per_epoch
            callback.set_params({"verbose": 0, "epochs": plan.timeline.epochs, "steps": steps})
        self.needs_every_batch = any(
            getattr(getattr(callback, hook), "__func__", None)
            is not getattr(keras.callbacks.Callback, hook)
            for callback in self.added.values()
            for hook in BATCH_HOOKS
        )
        self.stop_reason: str | None = None
        self._states: dict[str, Any] = {}

    def call(self, hook: str, *arguments: Any) -> None:
        for key, callback in self.all.items():
            if key.startswith("callbacks."):
                self._call_added(key, callback, hook, arguments)
            else:
                getattr(callback, hook)(*arguments)
            if self.model.stop_training and not self.stop_reason:
                self.stop_reason = getattr(callback, "stop_reason", f"stopped by {key}")

    def _call_added(self, key: str, callback: Any, hook: str, arguments: tuple[Any, ...]) -> None:
        variable = self.optimizer.learning_rate
        rate = float(variable.numpy())
        try:
            getattr(callback, hook)(*arguments)
        except StepwellError:
            raise
        except Exception as error:
            raise TrainingFailed(f"{key} failed in {hook}. {user_code.blame(error)}") from error
        if self.optimizer.learning_rate is not variable or float(variable.numpy()) != rate:
            raise InputError(f"{key} {rate_has_one_owner()}")
        if hook == "on_epoch_end":
            _keep_numbers(arguments[1])

    def get_state(self) -> dict[str, Any]:
        """Callbacks that a resumed run has dropped keep the state they had."""
        for key, callback in self.all.items():
            if hasattr(callback, "get_state"):
                self._states[key] = callback.get_state()
            elif isinstance(callback, KERAS_JUDGES):
                self._states[key] = {k: v for k, v in vars(callback).items() if k in KERAS_STATE}
            if key.startswith("callbacks."):
                _check_state(key, self._states.get(key))
        return self._states

    def set_state(self, states: dict[str, Any]) -> None:
        self._states = states
        for key, callback in self.all.items():
            if key in states and hasattr(callback, "set_state"):
                callback.set_state(states[key])
            elif key in states and isinstance(callback, KERAS_JUDGES):
                vars(callback).update(states[key])

    def renew_patience(self) -> None:
        for callback in (self.early_stopping, self.plateau):
            if callback:
                callback.stall.epochs = 0


def _keep_numbers(logs: dict[str, Any]) -> None:
    for name, value in list(logs.items()):
        if isinstance(np.asarray(value)[()], numbers.Real):
            logs[name] = float(value)
        else:
            del logs[name]


def _check_state(key: str, state: Any) -> None:
    try:
        checkpoints.write(io.BytesIO(), state)
    except TypeError as error:
        raise InputError(f"{key}: the state from get_state cannot be saved: {error}") from error


def _make_added(name: str, block: AddedCallback, network: Network) -> keras.callbacks.Callback:
    key, arguments = f"callbacks.{name}", block.model_extra or {}
    make = user_code.load(f"{key}._target_", block.target)
    user_code.check_arguments(key, make, arguments)
    callback = user_code.call(key, make, (), arguments)
    if not isinstance(callback, keras.callbacks.Callback):
        raise InputError(
            f"{key}._target_ must make a Keras callback, not a {type(callback).__name__}"
        )
    for setter, replacement in RATE_SETTERS.items():
        if isinstance(callback, getattr(keras.callbacks, setter)):
            raise InputError(f"{key} {rate_has_one_owner(replacement)}")
    if hasattr(callback, "get_state") != hasattr(callback, "set_state"):
        raise InputError(
            f"{key} needs both get_state and set_state to be resumed, but has only one"
        )
    has_val = network.plan.monitor is not None
    names = [
        n
        for n in metric_names(network.data.task, network.plan.extra_metrics)
        if has_val or not n.startswith("val_")
    ]
    judges = isinstance(callback, KERAS_JUDGES) and getattr(callback, "save_best_only", True)
    # An earlier callback of the user's may log a metric of its own.
    is_first = name == next(iter(network.plan.settings.callbacks.added))
    if judges and is_first and callback.monitor not in names:
        hint = suggest(callback.monitor, names)
        raise InputError(f"{key}.monitor: this run has no '{callback.monitor}'. {hint}")
    return callback


def _make_plateau(network: Network) -> callbacks.Plateau | None:
    plan, settings = network.plan, network.plan.settings
    if not isinstance(settings.scheduler, scheduler.Plateau):
        return None
    return callbacks.Plateau(
        settings.train.monitor,
        **settings.scheduler.model_dump(include={"factor", "patience", "cooldown", "min_delta"}),
        lowest_scale=settings.scheduler.min_lr / float(settings.optimizer.lr),
        warmup_epochs=math.ceil(plan.schedule.warmup / plan.timeline.steps_per_epoch),
    )


def _model_for_callbacks(network: Network, optimizer: Any, compiled: bool) -> keras.Model:
    """The saved model's twin, with the optimizer and metrics that callbacks expect to find."""
    model = keras.Model(network.inputs, network.saved.output, name=network.saved.name)
    if compiled:
        loss, metrics = "mse", ["mae", keras.metrics.RootMeanSquaredError("rmse")]
        if network.data.classes:
            loss = (
                "binary_crossentropy" if network.width == 1 else "sparse_categorical_crossentropy"
            )
            metrics = ["accuracy"]
        model.compile(optimizer, loss, metrics=metrics)
        internals.save_as_uncompiled(model)
        # Keras' callbacks look up a monitor's direction among the metrics, once they are built.
        model.compute_metrics(
            None, network.data.train.y[:1], np.zeros((1, network.width), np.float32)
        )
        model.reset_metrics()
    model.stop_training = False
    return model
