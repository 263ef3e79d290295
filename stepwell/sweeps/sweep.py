"""Starting or resuming a sweep: check everything, record it, and hand it to the dispatcher."""

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from stepwell import data
from stepwell.config.job import Composer
from stepwell.config.overrides import as_experiment, key_of
from stepwell.engine.plan import Plan, make_plan
from stepwell.errors import InputError
from stepwell.run_folder import SweepFolder
from stepwell.schema.search import Search
from stepwell.sweeps import trials
from stepwell.sweeps.dispatch import Dispatcher
from stepwell.sweeps.state import SweepState
from stepwell.sweeps.trials import Candidate
from stepwell.sweeps.workers import RunTrial

PER_INVOCATION = ("hydra", "search.workers", "search.timeout", "search.keep", "train.time_limit")
WITH_NO_NEW_TRIALS = (*PER_INVOCATION, "search.trials", "search.prune")


def _first_config(composer: Composer, overrides: Sequence[str]) -> DictConfig:
    return composer.compose([trials.lines_for(composer, line)[0] for line in overrides])


def multirun(composer: Composer, overrides: Sequence[str], run_trial: RunTrial) -> int:
    """As Hydra runs a sweep: through its sweeper, which calls `start`. Returns the exit status."""
    config = _first_config(composer, overrides)
    if config.hydra.runtime.choices["hydra/sweeper"] != "stepwell":
        raise InputError("stepwell brings its own sweeper. Choose search=grid, random or tpe.")
    if "hydra.run.dir" in map(key_of, overrides):
        raise InputError("A sweep's folder is set with hydra.sweep.dir, not hydra.run.dir")
    callbacks = Callbacks(config)
    callbacks.on_multirun_start(config=config, config_name=composer.config_name)
    sweeper = Plugins.instance().instantiate_sweeper(
        hydra_context=HydraContext(composer.hydra.config_loader, callbacks),
        task_function=run_trial,
        config=config,
    )
    status = sweeper.sweep(list(overrides))
    callbacks.on_multirun_end(config=config, config_name=composer.config_name)
    return status


def start(config: DictConfig, params: list[str], typed: list[str], run_trial: RunTrial) -> int:
    """The same command into the same folder continues."""
    folder, overrides = SweepFolder(Path(config.hydra.sweep.dir)), _merged(params, typed)
    if folder.record.exists():
        if _lasting(folder.read_record()["overrides"]) != _lasting(overrides):
            raise InputError(
                f"{folder} holds another sweep. Choose another hydra.sweep.dir, or add to that "
                f"one with: {folder.resume_command} OVERRIDE..."
            )
        return resume(folder, overrides, run_trial)
    folder.refuse_to_overwrite()
    record = {"composer": Composer.arguments_of(config), "working_directory": str(Path.cwd())}
    return _run(folder, record | {"overrides": overrides}, run_trial, expand=True)


def resume(folder: SweepFolder, changes: Sequence[str], run_trial: RunTrial) -> int:
    record = folder.read_record()
    overrides = _merged(
        [o for o in record["overrides"] if key_of(o) != "train.time_limit"], changes
    )
    new = [line for line in _lasting(overrides) if line not in record["overrides"]]
    if record["search"] != "grid" and new:
        raise InputError(f"A search cannot change {key_of(new[0])} midway. Start a new one.")
    if any(key_of(line) in ("search", "train.monitor") for line in new):
        raise InputError("A sweep cannot change its search or its monitor midway")
    return _run(folder, record | {"overrides": overrides}, run_trial, expand=bool(new))


def _merged(earlier: Sequence[str], later: Sequence[str]) -> list[str]:
    return list({key_of(line): line for line in (*earlier, *later)}.values())


def _lasting(overrides: Sequence[str]) -> list[str]:
    return sorted(line for line in overrides if not key_of(line).startswith(WITH_NO_NEW_TRIALS))


def _run(folder: SweepFolder, record: dict[str, Any], run_trial: RunTrial, expand: bool) -> int:
    started, overrides = time.time(), record["overrides"]
    # The overrides' paths count from where the sweep began.
    origin = (
        record["working_directory"] if Path(record["working_directory"]).is_dir() else Path.cwd()
    )
    with contextlib.chdir(origin):
        folders, name = record["composer"]
        composer = Composer([path for path in folders if Path(path).is_dir()], name)
        space, candidates = None, []
        if not expand and record["search"] == "grid":
            # All its trials are on record, and need none of the files that they came from.
            own = [line for line in overrides if key_of(line).startswith(PER_INVOCATION)]
            checked = [trials.candidate(composer, [as_experiment(folder.configs / "0.yaml"), *own])]
        elif _first_config(composer, overrides).search.name == "grid":
            checked = candidates = trials.grid(composer, overrides)
        else:
            from stepwell.sweeps.search import Space

            space = Space(composer, overrides)
            checked = space.corners()
        plan = _check_against_data(checked)
        first = checked[0].job
        if isinstance(plan.settings.search, Search) and plan.monitor is None:
            raise InputError("A search needs validation rows, and data.val_split=0 leaves none")
        is_new = "trials" not in record
        with folder.locked():
            if is_new and folder.record.exists():
                raise InputError(f"Another process began a sweep in {folder} just now")
            before = (
                {"trials": [], "swept": [], "overrides": overrides}
                if is_new
                else folder.read_record()
            )
            changed = [
                key_of(line) for line in _lasting(overrides) if line not in before["overrides"]
            ]
            swept = [*before["swept"], *trials.swept_keys(composer, overrides), *changed]
            record |= {
                "search": plan.settings.search.name,
                "monitor": plan.settings.train.monitor,
                "swept": list(dict.fromkeys(swept)),
                "trials": before["trials"],
            }
            state = SweepState(folder, record)
            state.add(candidates, {})
            dispatcher = Dispatcher(state, first, plan, space, started)
            dispatcher.run(composer, run_trial)
    return dispatcher.conclude()


def _check_against_data(candidates: Sequence[Candidate]) -> Plan:
    """Returns the first one's plan. Each data set is read once."""
    by_data: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        by_data.setdefault(repr(candidate.job.settings.data), []).append(candidate)
    monitors = set()
    for some in reversed(by_data.values()):
        dataset = data.load(some[0].job.settings.data)
        for candidate in reversed(some):
            plan = make_plan(candidate.job.settings, dataset)
            monitors.add(plan.settings.train.monitor)
            if plan.settings.train.strategy == "multi_worker":
                raise InputError("train.strategy=multi_worker is for one run, not for a sweep")
    if len(monitors) > 1:
        raise InputError(f"These trials cannot be ranked together: they follow {sorted(monitors)}")
    return plan
