from typing import Any

import keras

from stepwell.monitor import Monitor, Stall


class EarlyStopping(keras.callbacks.Callback):
    """Stops the run after `patience` epochs without improvement."""

    def __init__(self, monitor: str, patience: int, min_delta: float) -> None:
        super().__init__()
        self.stall = Stall(Monitor(monitor), min_delta)
        self.patience = max(patience, 1)

    @property
    def stop_reason(self) -> str:
        return f"early stopping: no better {self.stall.monitor.name} in {self.patience} epoch(s)"

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        self.stall.observe(logs)
        if self.stall.epochs >= self.patience:
            self.model.stop_training = True

    def get_state(self) -> dict[str, Any]:
        return {"best": self.stall.best, "epochs": self.stall.epochs}

    def set_state(self, state: dict[str, Any]) -> None:
        self.stall.best, self.stall.epochs = state["best"], state["epochs"]
