"""Running one trial of a sweep, inside a worker."""

import contextlib
import gc
import os
import time
from dataclasses import replace

import joblib

from stepwell import console
from stepwell.commands.run import Invocation
from stepwell.config.job import Composer
from stepwell.engine.plan import Siblings
from stepwell.errors import StepwellError, Stopped, describe
from stepwell.run_folder import SweepFolder
from stepwell.sweeps.pruning import Pruner
from stepwell.sweeps.workers import Task

# One for the worker's life, so that it loads the data once.
_invocation = Invocation([])


def run_trial(task: Task) -> str | None:
    """Returns why it failed, if it did. What it prints is in its `train.log`."""
    try:
        with console.silenced(), contextlib.chdir(task.directory):
            _run(task)
    except Stopped:
        return None
    except (Exception, SystemExit) as error:
        return str(error) if isinstance(error, StepwellError) else describe(error)
    return None


def _run(task: Task) -> None:
    gc.collect()
    sweep = SweepFolder(task.sweep)
    job = Composer().job(task.overrides, sweep.trial(task.number).path)
    job.record_as_trial(task.number, task.typed)
    if job.settings.train.threads == "auto":
        threads = task.threads or int(os.environ.get("OMP_NUM_THREADS") or joblib.cpu_count())
        job = replace(job, settings=job.settings.having({"train.threads": threads}))
    _invocation.command = ["train", *task.typed]
    _invocation.started = time.monotonic() - (time.time() - task.started if task.started else 0)
    _invocation.siblings = Siblings(sweep.configs / "tuning", task.trials)
    _invocation.judge = Pruner(sweep.configs / "courses", task.number) if task.prune else None
    _invocation.run(job)
