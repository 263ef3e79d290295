from typing import Any

import keras

from stepwell import console
from stepwell.monitor import Monitor, Stall


class Plateau(keras.callbacks.Callback):
    """Lowers `scale`, which the rate is multiplied by, when the monitored metric stalls.

    It counts as `keras.callbacks.ReduceLROnPlateau` does, from the epoch in which warm-up ends.
    """

    def __init__(
        self,
        monitor: str,
        factor: float,
        patience: int,
        cooldown: int,
        min_delta: float,
        lowest_scale: float,
        warmup_epochs: int,
    ) -> None:
        super().__init__()
        self.stall = Stall(Monitor(monitor), min_delta)
        self.factor, self.patience, self.cooldown = factor, max(patience, 1), cooldown
        self.lowest_scale, self.warmup_epochs = lowest_scale, warmup_epochs
        self.scale = 1.0
        self.cooling = 0
        self._news = ""

    def on_epoch_begin(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        if self._news:
            console.say(self._news)
        self._news = ""

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        if epoch + 1 < self.warmup_epochs:
            return
        self.cooling = max(self.cooling - 1, 0)
        self.stall.observe(logs)
        if self.cooling:
            self.stall.epochs = 0
        elif self.stall.epochs >= self.patience and self.scale > self.lowest_scale:
            self.scale = max(self.scale * self.factor, self.lowest_scale)
            self.cooling, self.stall.epochs = self.cooldown, 0
            self._news = f"Plateau: the rate drops to {self.scale:.3g} × its peak"

    def get_state(self) -> dict[str, Any]:
        counts = {"best": self.stall.best, "epochs": self.stall.epochs}
        return counts | {"scale": self.scale, "cooling": self.cooling}

    def set_state(self, state: dict[str, Any]) -> None:
        self.stall.best, self.stall.epochs = state["best"], state["epochs"]
        self.scale, self.cooling = state["scale"], state["cooling"]
