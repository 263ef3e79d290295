"""Running every combination of the swept values."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hydra.types import RunMode
from omegaconf import DictConfig

from stepwell import console
from stepwell.config.job import Composer, Job
from stepwell.errors import InputError, StepwellError, Stopped, describe
from stepwell.sweeps import leaderboard
from stepwell.sweeps.trials import choices, make_trials


def is_asked_for(config: DictConfig) -> bool:
    return config.hydra.mode == RunMode.MULTIRUN


def run_grid(
    composer: Composer,
    overrides: Sequence[str],
    check: Callable[[Job], object],
    run: Callable[[Job], dict[str, Any]],
) -> int:
    """Returns the exit status."""
    expanded = choices(composer, overrides)
    hydra = composer.compose([lines[0] for lines in expanded]).hydra
    if (
        hydra.runtime.choices["hydra/launcher"] != "basic"
        or hydra.runtime.choices["hydra/sweeper"] != "basic"
    ):
        raise InputError("Sweeps run with Hydra's basic launcher and sweeper only")
    from_file = [f"{key}={values}" for key, values in (hydra.sweeper.params or {}).items()]
    typed = {lines[0].partition("=")[0] for lines in expanded}
    expanded = (
        choices(composer, [line for line in from_file if line.partition("=")[0] not in typed])
        + expanded
    )
    folder = Path(hydra.sweep.dir).expanduser().absolute()
    trials = make_trials(composer, expanded, folder)
    for trial in trials:
        check(trial.job)
    summaries = []
    for trial in trials:
        console.say(f"\nTrial {trial.number} ({trial.number + 1} of {len(trials)}): {trial}")
        try:
            summaries.append(run(trial.job))
        except Stopped:
            raise
        except Exception as error:
            cause = error if isinstance(error, StepwellError) else describe(error)
            console.say(f"Trial {trial.number} failed: {cause}", sys.stderr)
            summaries.append({"status": "failed"})
    leaderboard.publish(folder, trials, summaries)
    return int(any(summary["status"] == "failed" for summary in summaries))
