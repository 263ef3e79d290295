"""Running one trial of a sweep, inside a worker."""

import contextlib
import gc
import os
import time
from dataclasses import replace

import joblib

from stepwell import console
from stepwell.commands.run import Invocation
from stepwell.config.job import Composer, Job
from stepwell.engine.plan import Siblings
from stepwell.errors import StepwellError, Stopped, describe
from stepwell.run_folder import SweepFolder
from stepwell.sweeps.pruning import Pruner
from stepwell.sweeps.workers import Task

# One for the worker's life, so that it loads the data once.
_invocation = Invocation([])


def run_trial(task: Task) -> str | None:
    """Returns why it failed, if it did. What it prints is in its `train.log`."""
    secrets: list[str] = []
    try:
        with console.silenced(), contextlib.chdir(task.directory):
            job = Composer().job(task.overrides, SweepFolder(task.sweep).trial(task.number).path)
            secrets = job.secrets
            _run(job, task)
    except Stopped:
        return None
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, StepwellError) else describe(error)
        return console.hide_secrets(cause, secrets)
    return None


def _run(job: Job, task: Task) -> None:
    gc.collect()
    sweep = SweepFolder(task.sweep)
    job.record_as_trial(task.number, task.typed)
    if job.settings.train.threads == "auto":
        threads = task.threads or int(os.environ.get("OMP_NUM_THREADS") or joblib.cpu_count())
        job = replace(job, settings=job.settings.having({"train.threads": threads}))
    _invocation.command = ["train", *task.typed]
    _invocation.started = time.monotonic() - (time.time() - task.started if task.started else 0)
    _invocation.siblings = Siblings(sweep.configs / "tuning", task.trials)
    _invocation.judge = Pruner(sweep.configs / "courses", task.number) if task.prune else None
    _invocation.run(job)
