"""The one judge of "better", shared by plateau, early stopping, checkpoints and sweeps."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

METRICS = {"classification": ("loss", "accuracy"), "regression": ("loss", "mae", "rmse")}
# These need all the outputs at once, so only held-out rows get them.
EXTRA_METRICS = {
    "f1": "classification",
    "auc": "classification",
    "top_5_accuracy": "classification",
    "r2": "regression",
}
TOP_K = re.compile(r"top_([1-9]\d*)_accuracy")
HIGHER_IS_BETTER = ("accuracy", "f1", "auc", "r2")


def task_of(metric: str) -> str | None:
    """The task that a metric other than the loss belongs to, or None if there is no such metric."""
    tasks = EXTRA_METRICS | {name: task for task in METRICS for name in METRICS[task][1:]}
    return "classification" if TOP_K.fullmatch(metric) else tasks.get(metric)


def extras_for(task: str) -> list[str]:
    return [name for name in EXTRA_METRICS if task_of(name) == task]


def metric_names(task: str, extras: Sequence[str] = ()) -> list[str]:
    held_out = dict.fromkeys([*METRICS[task], *extras])
    return [*(f"val_{name}" for name in held_out), *METRICS[task]]


@dataclass(frozen=True)
class Monitor:
    name: str

    def cost(self, metrics: Mapping[str, float]) -> float:
        """The metric, turned so that lower is better. NaN is the worst of all."""
        value = metrics.get(self.name, math.nan)
        if math.isnan(value):
            return math.inf
        return -value if self.name.endswith(HIGHER_IS_BETTER) else value

    def rank(self, metrics: Mapping[str, float]) -> tuple[float, float]:
        """A sort key, best first, in which a tie goes to the lower `val_loss`."""
        return self.cost(metrics), Monitor("val_loss").cost(metrics)


@dataclass
class Stall:
    """Counts the epochs since the monitored metric last improved by more than `min_delta`."""

    monitor: Monitor
    min_delta: float
    best: float = math.inf
    epochs: int = 0

    def observe(self, metrics: Mapping[str, float]) -> None:
        cost = self.monitor.cost(metrics)
        if cost < self.best - self.min_delta:
            self.best, self.epochs = cost, 0
        else:
            self.epochs += 1
