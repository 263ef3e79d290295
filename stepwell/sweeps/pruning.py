"""Telling a hopeless trial from one whose schedule has not paid off yet.

Trials are compared where they have spent the same share of the area under their curve, not at the
same epoch. One that warms up or decays late has spent less, and meets the others' earlier scores.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stepwell import files
from stepwell.engine.plan import Plan
from stepwell.monitor import Monitor

FEWEST_TO_COMPARE = 3
BEST_PERCENT = 30
# The first steps say little, and near the end there is little to save.
FIRST_SHARE, LAST_SHARE = 0.1, 0.9
Course = list[tuple[float, float]]


@dataclass(frozen=True)
class Pruner:
    """Trials tell each other their courses through files in `folder`, as they finish."""

    folder: Path
    number: int

    def __call__(self, plan: Plan, history: list[dict[str, float]], is_last: bool) -> bool:
        if plan.monitor is None:
            return False
        own = course(plan, history)
        if is_last:
            files.write_json(self.folder / f"{self.number}.json", own)
        if is_last or len(history) * plan.timeline.steps_per_epoch <= plan.schedule.warmup:
            return False
        others = [json.loads(path.read_bytes()) for path in self.folder.glob("[0-9]*.json")]
        return is_hopeless(own, others)


def course(plan: Plan, history: list[dict[str, float]]) -> Course:
    """After each epoch: the share of the curve's area that is spent, and the best cost so far."""
    run, monitor = plan.timeline, Monitor(plan.settings.train.monitor)
    steps = np.linspace(0, run.total, min(run.total, 2000) + 1).astype(int)
    area = np.cumsum([0, *plan.schedule.at(steps[:-1]) * np.diff(steps)])
    ends = np.arange(1, len(history) + 1) * run.steps_per_epoch
    costs = np.minimum.accumulate([monitor.cost(row) for row in history])
    shares = np.interp(ends, steps, area / (area[-1] or 1))
    return list(zip(shares.tolist(), costs.tolist(), strict=True))


def is_hopeless(own: Course, finished: list[Course]) -> bool:
    """Whether it is behind the best of the finished trials, as they stood at the same share."""
    share, cost = own[-1]
    theirs = [np.interp(share, *np.transpose(other)) for other in finished if other[0][0] <= share]
    is_telling = FIRST_SHARE <= share <= LAST_SHARE and len(theirs) >= FEWEST_TO_COMPARE
    return is_telling and bool(cost > np.percentile(theirs, BEST_PERCENT))
