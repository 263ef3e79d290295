"""Drawing settings with Optuna. The sweep's own record is the only state."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

import optuna
from hydra.core.override_parser.types import Override
from optuna import distributions

from stepwell import seeding
from stepwell.config.job import Composer
from stepwell.config.overrides import key_of
from stepwell.errors import InputError
from stepwell.schema.search import Search
from stepwell.sweeps import trials
from stepwell.sweeps.leaderboard import Row
from stepwell.sweeps.trials import REPEAT_KEYS, Candidate

# So many draws in a row that were tried or are refused mean that nothing new is left.
MOST_REDRAWS = 60
RANDOM_START = 8


class Space:
    def __init__(self, composer: Composer, overrides: Sequence[str]) -> None:
        self.composer = composer
        self.lines = [trials.lines_for(composer, line) for line in overrides]
        self.axes = {
            key_of(line): _distribution(override)
            for line in overrides
            if (override := trials.as_sweep(composer, line)) and key_of(line) not in REPEAT_KEYS
        }
        if not self.axes:
            raise InputError(
                "A search needs a key to vary, such as 'optimizer.lr=tag(log,interval(1e-5,1e-1))'"
            )

    def corners(self) -> list[Candidate]:
        """Each listed choice and each end of a range, with the other keys at their first."""
        first = [lines[0] for lines in self.lines]
        combinations = [
            (*first[:at], line, *first[at + 1 :])
            for at, lines in enumerate(self.lines)
            for line in (lines if len(lines) <= 20 else (lines[0], lines[-1]))
        ]
        found = trials.candidates(self.composer, list(dict.fromkeys(combinations)))
        for key, axis in self.axes.items():
            # Hydra's intervals are real, even for a key such as train.batch_size.
            takes_whole = any(type(c.job.settings.flat().get(key)) is int for c in found)
            if takes_whole and isinstance(axis, distributions.FloatDistribution):
                ends = int(axis.low), int(axis.high)
                self.axes[key] = distributions.IntDistribution(*ends, axis.log)
        return found

    def draw(
        self, settings: Search, rows: Sequence[Row], tried: Collection[str]
    ) -> tuple[dict[str, Any], list[Candidate]] | None:
        """New values, and a job for each seed and fold; or None if all have been tried."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        random = seeding.stream(settings.seed, "search", len(rows))
        for attempt in range(MOST_REDRAWS):
            seed = int(random.integers(2**32))
            # TPE returns to its favourite, so after a few repeats chance takes over.
            is_guided = settings.name == "tpe" and attempt < 3
            study = self._guided(seed, rows) if is_guided else self._random(seed)
            sampled = {key: _short(value) for key, value in study.ask(self.axes).params.items()}
            try:
                found = self._candidates(sampled)
            except InputError:
                # Values that are each allowed, and clash with each other.
                continue
            if found[0].identity not in tried:
                return sampled, found
        return None

    def _candidates(self, sampled: dict[str, Any]) -> list[Candidate]:
        expanded = [
            [f"{lines[0].partition('=')[0]}={sampled[key]}"]
            if (key := key_of(lines[0])) in sampled
            else lines
            for lines in self.lines
        ]
        return [trials.candidate(self.composer, lines) for lines in itertools.product(*expanded)]

    def _random(self, seed: int) -> optuna.Study:
        return optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))

    def _guided(self, seed: int, rows: Sequence[Row]) -> optuna.Study:
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_START)
        study = optuna.create_study(sampler=sampler)
        # Their places on the leaderboard, where pruned and failed trials stand last.
        for place, row in enumerate(row for row in rows if row.has_ended):
            sampled = {key: _within(row.best.sampled[key], self.axes[key]) for key in self.axes}
            study.add_trial(
                optuna.trial.create_trial(params=sampled, distributions=self.axes, value=place)
            )
        return study


def _short(value: Any) -> Any:
    return float(f"{value:.4g}") if isinstance(value, float) else value


def _within(value: Any, axis: distributions.BaseDistribution) -> Any:
    """Rounding may have moved a value just past an end."""
    is_real = isinstance(axis, distributions.FloatDistribution)
    return min(max(value, axis.low), axis.high) if is_real else value  # type: ignore[attr-defined]


def _distribution(override: Override) -> distributions.BaseDistribution:
    sweep: Any = override.value()
    is_log = "log" in sweep.tags
    try:
        if override.is_interval_sweep():
            is_whole = isinstance(sweep.start, int) and isinstance(sweep.end, int)
            kind = distributions.IntDistribution if is_whole else distributions.FloatDistribution
            return kind(sweep.start, sweep.end, is_log)
        if override.is_range_sweep() and isinstance(values := sweep.range(), range):
            low, high = sorted((values[0], values[-1]))
            return distributions.IntDistribution(low, high, is_log, abs(values.step))
    except ValueError as error:
        raise InputError(f"Cannot search {override.input_line}: {error}") from error
    return distributions.CategoricalDistribution(list(override.sweep_string_iterator()))
