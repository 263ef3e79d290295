"""The settings, checked against the data before TensorFlow is loaded."""

from dataclasses import dataclass, replace
from typing import Any

from stepwell.data.dataset import Dataset
from stepwell.errors import InputError, suggest
from stepwell.monitor import metric_names
from stepwell.schedules import Schedule, Timeline
from stepwell.schema import Settings
from stepwell.schema.data import ArraysData
from stepwell.schema.scheduler import Plateau


@dataclass(frozen=True)
class Plan:
    settings: Settings
    data: Dataset
    schedule: Schedule

    @property
    def timeline(self) -> Timeline:
        return self.schedule.timeline

    @property
    def monitor(self) -> str | None:
        """None where there are no validation rows to judge an epoch by."""
        return self.settings.train.monitor if "val" in self.data.splits else None

    def having(self, values: dict[str, Any]) -> "Plan":
        return replace(self, settings=self.settings.having(values))

    def notes(self) -> list[str]:
        scheduler, stopping = self.settings.scheduler, self.settings.callbacks.early_stopping
        if self.monitor is None:
            return ["with no validation rows, early stopping is off and the last epoch is kept"]
        if isinstance(scheduler, Plateau) and stopping and stopping.patience <= scheduler.patience:
            return [
                f"early stopping ends the run after {stopping.patience} epoch(s) without "
                f"improvement, so plateau (scheduler.patience={scheduler.patience}) can never act. "
                "Raise callbacks.early_stopping.patience, or lower scheduler.patience."
            ]
        return []


def make_plan(settings: Settings, data: Dataset) -> Plan:
    monitor, names = settings.train.monitor, metric_names(data.task)
    if monitor == "auto":
        monitor = "val_accuracy" if data.classes else "val_loss"
    if monitor not in names:
        raise InputError(f"train.monitor: {data.task} has no '{monitor}'. {suggest('', names)}")
    if isinstance(settings.scheduler, Plateau) and "val" not in data.splits:
        raise InputError(
            "scheduler=plateau needs validation rows, and data.val_split=0 leaves none. "
            "Hold some out, or use scheduler=cosine."
        )
    if settings.train.label_smoothing and not data.classes:
        raise InputError("train.label_smoothing is for classes, but the task is regression")
    chosen = {"train.monitor": monitor}
    if isinstance(settings.data, ArraysData):
        chosen["data.task"] = data.task
    schedule = Schedule(settings.scheduler, Timeline.of(settings.train, len(data.train)))
    return Plan(settings.having(chosen), data, schedule)
