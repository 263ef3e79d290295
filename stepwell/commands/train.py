"""Train one model, or a sweep with -m."""

import shlex
from collections.abc import Sequence
from typing import Any

from stepwell.commands.run import Invocation
from stepwell.config.flags import answer_without_training, parse_flags
from stepwell.config.job import Composer
from stepwell.errors import InputError


def main(arguments: Sequence[str]) -> int:
    invocation = Invocation(["train", *arguments])
    flags, composer = parse_flags(arguments)
    if answer_without_training(flags, composer):
        return 0
    if flags.multirun or (config := composer.compose_one_run(flags.overrides)) is None:
        from stepwell.commands.trial import run_trial
        from stepwell.sweeps.sweep import multirun

        return multirun(composer, flags.overrides, run_trial)
    invocation.run(composer.job_from(config))
    return 0


def train(overrides: Sequence[str]) -> dict[str, Any]:
    overrides = shlex.split(overrides) if isinstance(overrides, str) else overrides
    composer = Composer()
    if (config := composer.compose_one_run(overrides)) is None:
        raise InputError("stepwell.train runs one job. Run a sweep with: stepwell train -m")
    return Invocation(["train", *overrides], owns_process=False).run(composer.job_from(config))
