"""Train Keras models from Hydra configs."""

import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

# In a checkout, conf/, models/ and callbacks/ stand beside this package, not inside it.
if not (Path(__file__).parent / "conf").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

# Lets each run choose its thread count. TensorFlow reads this once, at its first op.
os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "1")


def train(overrides: Sequence[str] = ()) -> dict[str, Any]:
    """Train one model, as `python train.py OVERRIDE...` does, and return the run's summary.

    Raises `stepwell.errors.InputError`, `TrainingFailed` or `Stopped` where the command would
    exit with a status other than 0.
    """
    # Imported by name: every module imports this package, which must not import them back.
    return import_module("stepwell.commands.train").train(overrides)


def load(run: str | Path, trust_code: bool = False) -> Any:
    """The best model of a run or sweep, whose `predict` does what `stepwell predict` does."""
    return import_module("stepwell.commands.predict").load(run, trust_code)
