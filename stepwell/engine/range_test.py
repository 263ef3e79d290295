"""The learning-rate range test: raise the rate at each step, and watch the loss."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from stepwell import seeding
from stepwell.engine.steps import Stepper
from stepwell.errors import TrainingFailed

LOWEST, HIGHEST, STEPS = 1e-7, 10.0, 100
BLOWN_UP = 4
VALLEY = 0.25
# SGD does best near its limit. Adam's bounded steps survive far past their best rate.
SGD_MARGIN, ADAPTIVE_MARGIN = 5, 30
SMOOTHING = np.hanning(9)[1:-1]


@dataclass(frozen=True)
class RangeTest:
    rates: np.ndarray
    losses: np.ndarray
    """Smoothed over neighbouring steps."""
    margin: float

    @property
    def suggestion(self) -> float:
        """A margin below the far edge of the loss's valley, whose floor is too flat to aim at."""
        lowest = self.losses.min()
        in_valley = self.losses <= lowest + VALLEY * (self.losses[0] - lowest)
        return float(f"{self.rates[in_valley][-1] / self.margin:.2g}")


def run_range_test(stepper: Stepper) -> RangeTest:
    """Leaves the model's weights in ruins."""
    seed, count = stepper.network.plan.settings.seed, len(stepper.network.data.train)
    orders = (seeding.row_order(seed, epoch, count) for epoch in itertools.count())
    rows = itertools.chain.from_iterable(orders)
    rates = np.geomspace(LOWEST, HIGHEST, STEPS)
    losses: list[float] = []
    order = np.fromiter(rows, np.int32, STEPS * stepper.rows_per_step)
    stepper.queue(order, stepper.network.plan.head_only_steps)
    for rate in rates:
        sums = stepper.run(stepper.updater.rates(rate, np.ones(1)))
        loss = float(sums["loss"][0] / sums["rows"][0])
        if not math.isfinite(loss) or (losses and loss > BLOWN_UP * max(losses[:10])):
            break
        losses.append(loss)
    if len(losses) < len(SMOOTHING):
        raise TrainingFailed(f"The loss blew up at once, at a rate of {rates[len(losses)]:.1e}")
    weights = np.convolve(np.ones(len(losses)), SMOOTHING, "same")
    optimizer = stepper.network.plan.settings.optimizer
    is_sgd = getattr(optimizer, "class_name", optimizer.name).lower().startswith("sgd")
    smoothed = np.convolve(losses, SMOOTHING, "same") / weights
    return RangeTest(rates[: len(losses)], smoothed, SGD_MARGIN if is_sgd else ADAPTIVE_MARGIN)
