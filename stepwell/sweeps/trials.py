"""Expanding a sweep's overrides into checked jobs."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser

from stepwell.config.job import Composer, Job
from stepwell.config.overrides import parse, quote_text
from stepwell.errors import InputError, KeyNotInOption

MOST_TRIALS = 10_000


@dataclass(frozen=True)
class Trial:
    number: int
    swept: dict[str, str]
    job: Job

    def __str__(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.swept.items())


def choices(composer: Composer, overrides: Sequence[str]) -> list[list[str]]:
    """For each override, the single-valued overrides that it stands for."""
    expanded = []
    for typed in overrides:
        line = quote_text(typed, is_sweep=True)
        if not parse(line).is_sweep_override():
            expanded.append([line])
            continue
        override = OverridesParser.create(composer.hydra.config_loader).parse_override(line)
        if override.is_hydra_override() or not override.is_discrete_sweep():
            raise InputError(f"A grid cannot sweep {typed}. List a setting's values, as KEY=A,B.")
        values = list(itertools.islice(override.sweep_string_iterator(), MOST_TRIALS + 1))
        if not values:
            raise InputError(f"{typed} stands for no values")
        expanded.append([f"{override.get_key_element()}={value}" for value in values])
    if math.prod(map(len, expanded)) > MOST_TRIALS:
        raise InputError(f"This grid has more than the limit of {MOST_TRIALS:,} trials")
    return expanded


def make_trials(composer: Composer, expanded: list[list[str]], folder: Path) -> list[Trial]:
    """A key that fits only some of the swept options applies to those."""
    swept_keys = [_key(lines[0]) for lines in expanded if len(lines) > 1]
    combinations = list(itertools.product(*expanded))
    trials: list[Trial] = []
    misfits: Counter[str] = Counter()
    seen = set()
    for combination in combinations:
        lines, job = list(combination), None
        while job is None:
            try:
                job = composer.job(lines, folder / str(len(trials)))
            except KeyNotInOption as error:
                misfits[error.key] += 1
                fitting = [
                    line for line in lines if not f"{_key(line)}.".startswith(f"{error.key}.")
                ]
                if fitting == lines or misfits[error.key] == len(combinations):
                    raise
                lines = fitting
        if (text := job.config_text(job.settings)) not in seen:
            seen.add(text)
            values = {_key(line): line.partition("=")[2].strip("'") for line in lines}
            trials.append(
                Trial(len(trials), {key: values[key] for key in swept_keys if key in values}, job)
            )
    return trials


def _key(line: str) -> str:
    return line.partition("=")[0].lstrip("+")
