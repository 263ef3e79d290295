"""Continue or extend a run or a sweep, in its own folder."""

import argparse
import sys
from collections.abc import Sequence

from stepwell.commands.run import Invocation
from stepwell.commands.trial import run_trial
from stepwell.config.job import Composer
from stepwell.config.overrides import as_experiment, key_of
from stepwell.errors import InputError
from stepwell.run_folder import SweepFolder, find_folder
from stepwell.sweeps import sweep


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("stepwell resume", description=__doc__)
    parser.add_argument("run", metavar="RUN", help="a run's or sweep's folder, or `last`")
    parser.add_argument("overrides", metavar="OVERRIDE", nargs="*", help="such as train.epochs=50")
    flags = parser.parse_args(arguments)
    invocation = Invocation(["resume", *arguments], may_change_config=True)
    folder = find_folder(flags.run)
    for line in flags.overrides:
        if key_of(line) in ("experiment", "hydra.run.dir", "hydra.sweep.dir"):
            raise InputError(
                f"{line} cannot apply: a run resumes from its own config, in its own folder"
            )
    if isinstance(folder, SweepFolder):
        return sweep.resume(folder, flags.overrides, run_trial)
    # A model or callback given by import path was found from where the run began.
    sys.path.append(folder.read_summary()["working_directory"])
    invocation.run(Composer().job([as_experiment(folder.config), *flags.overrides], folder.path))
    return 0
