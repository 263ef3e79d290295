"""Train one model, or a sweep with -m."""

import shlex
from collections.abc import Sequence
from typing import Any

from stepwell.commands.run import Invocation
from stepwell.config.flags import answer_without_training, parse_flags
from stepwell.config.job import Composer
from stepwell.sweeps import grid


def main(arguments: Sequence[str]) -> int:
    invocation = Invocation(["train", *arguments])
    flags, composer = parse_flags(arguments)
    if answer_without_training(flags, composer):
        return 0
    config = None if flags.multirun else composer.compose(flags.overrides)
    if config is None or grid.is_asked_for(config):
        return grid.run_grid(composer, flags.overrides, invocation.plan, invocation.run)
    invocation.run(composer.job_from(config))
    return 0


def train(overrides: Sequence[str]) -> dict[str, Any]:
    overrides = shlex.split(overrides) if isinstance(overrides, str) else overrides
    return Invocation(["train", *overrides]).run(Composer().job(overrides))
