"""Continue or extend a run, in its own folder."""

import argparse
import sys
from collections.abc import Sequence

from stepwell import console
from stepwell.commands.earlier import as_experiment
from stepwell.commands.run import Invocation
from stepwell.config.job import Composer
from stepwell.errors import InputError
from stepwell.run_folder import find_run


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("stepwell resume", description=__doc__)
    parser.add_argument("run", metavar="RUN", help="a run's folder, or `last`")
    parser.add_argument("overrides", metavar="OVERRIDE", nargs="*", help="such as train.epochs=50")
    flags = parser.parse_args(arguments)
    invocation = Invocation(["resume", *arguments], may_change_config=True)
    folder = find_run(flags.run)
    if flags.run == "last":
        console.say(f"Run     {folder}")
    for line in flags.overrides:
        if line.lstrip("+").startswith(("experiment=", "hydra.run.dir=")):
            raise InputError(
                f"{line} cannot apply: a run resumes from its own config, in its own folder"
            )
    # A model or callback given by import path was found from where the run began.
    sys.path.append(folder.read_summary()["working_directory"])
    invocation.run(Composer().job([as_experiment(folder), *flags.overrides], folder.path))
    return 0
