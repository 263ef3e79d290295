"""Expanding a sweep's overrides into checked jobs."""

import hashlib
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override

from stepwell.config.job import Composer, Job
from stepwell.config.overrides import key_of, parse, quote_text
from stepwell.errors import InputError, KeyNotInOption
from stepwell.schema.search import MOST_TRIALS

# Trials that differ only in these are repeats of one setting.
REPEAT_KEYS = ("seed", "data.fold", "data.split_seed")


@dataclass
class Trial:
    """As `sweep.json` records it."""

    number: int
    overrides: list[str]
    swept: dict[str, str]
    identity: str
    sampled: dict[str, Any] = field(default_factory=dict)
    """What a search's sampler drew, keys that did not apply included."""
    error: str | None = None

    def __str__(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.swept.items())

    @property
    def setting(self) -> dict[str, str]:
        return {key: value for key, value in self.swept.items() if key not in REPEAT_KEYS}


@dataclass(frozen=True)
class Candidate:
    """A checked job that may become a trial."""

    job: Job
    overrides: list[str]
    misfits: list[str]

    @property
    def identity(self) -> str:
        timeless = self.job.settings.having({"train.time_limit": None})
        return hashlib.sha256(self.job.config_text(timeless).encode()).hexdigest()[:16]

    def as_trial(self, number: int, swept_keys: Sequence[str]) -> Trial:
        return Trial(number, self.overrides, values_of(self.overrides, swept_keys), self.identity)


def values_of(overrides: Sequence[str], keys: Sequence[str]) -> dict[str, str]:
    values = {key_of(line): line.partition("=")[2].strip("'") for line in overrides}
    return {key: values[key] for key in keys if key in values}


def as_sweep(composer: Composer, typed: str) -> Override | None:
    """The parsed override, if it stands for several values."""
    line = quote_text(typed, is_sweep=True)
    if not parse(line).is_sweep_override():
        return None
    if key_of(line).startswith(("hydra", "search", "train.monitor")):
        raise InputError(
            f"{key_of(line)} holds for the whole sweep, and cannot have several values"
        )
    return OverridesParser.create(composer.hydra.config_loader).parse_override(line)


def lines_for(composer: Composer, typed: str) -> list[str]:
    """The single-valued overrides that one stands for. An interval stands for its two ends."""
    if (override := as_sweep(composer, typed)) is None:
        return [quote_text(typed, is_sweep=True)]
    values: list[Any]
    if override.is_interval_sweep():
        values = [getattr(override.value(), end) for end in ("start", "end")]
    elif not (values := list(itertools.islice(override.sweep_string_iterator(), 10**6))):
        raise InputError(f"{typed} stands for no values")
    return [f"{override.get_key_element()}={value}" for value in values]


def swept_keys(composer: Composer, overrides: Sequence[str]) -> list[str]:
    return [key_of(line) for line in overrides if as_sweep(composer, line)]


def candidate(composer: Composer, lines: Sequence[str]) -> Candidate:
    """A key that fits only some of the swept options is dropped for the others."""
    misfits: list[str] = []
    lines = list(lines)
    while True:
        try:
            return Candidate(composer.job(lines), lines, misfits)
        except KeyNotInOption as error:
            fitting = [line for line in lines if not f"{key_of(line)}.".startswith(f"{error.key}.")]
            if fitting == lines:
                raise
            lines, misfits = fitting, [*misfits, error.key]


def candidates(composer: Composer, combinations: Sequence[Sequence[str]]) -> list[Candidate]:
    """Without duplicates. A key that fits none of them is refused."""
    found: dict[str, Candidate] = {}
    misfits: Counter[str] = Counter()
    for lines in combinations:
        one = candidate(composer, lines)
        found.setdefault(one.identity, one)
        misfits.update(one.misfits)
    for key in (key for key, count in misfits.items() if count == len(combinations)):
        others = tuple(misfit for misfit in misfits if misfit != key)
        composer.job([line for line in combinations[0] if not key_of(line).startswith(others)])
    return list(found.values())


def grid(composer: Composer, overrides: Sequence[str]) -> list[Candidate]:
    for line in overrides:
        if (override := as_sweep(composer, line)) and override.is_interval_sweep():
            raise InputError(f"A grid cannot sweep {line}. Add search=tpe, or list the values.")
    expanded = [lines_for(composer, line) for line in overrides]
    if math.prod(map(len, expanded)) > MOST_TRIALS:
        raise InputError(f"This grid has more than the limit of {MOST_TRIALS:,} trials")
    return candidates(composer, list(itertools.product(*expanded)))
