"""The one judge of "better", shared by plateau, early stopping, checkpoints and sweeps."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

METRICS = {"classification": ("loss", "accuracy"), "regression": ("loss", "mae", "rmse")}


def metric_names(task: str) -> list[str]:
    return [prefix + name for prefix in ("val_", "") for name in METRICS[task]]


@dataclass(frozen=True)
class Monitor:
    name: str

    def cost(self, metrics: Mapping[str, float]) -> float:
        """The metric, turned so that lower is better. NaN is the worst of all."""
        value = metrics.get(self.name, math.nan)
        if math.isnan(value):
            return math.inf
        return -value if self.name.endswith("accuracy") else value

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
