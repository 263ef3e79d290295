"""Callbacks as users write them."""

import json
import os
import signal
from pathlib import Path

import keras
import numpy as np


class Counter(keras.callbacks.Callback):
    """Counts batches over the whole run, resumes included."""

    batches = 0

    def on_train_batch_end(self, batch, logs=None):
        self.batches += 1

    def on_epoch_end(self, epoch, logs=None):
        logs["batches"] = self.batches

    def get_state(self):
        return {"batches": self.batches}

    def set_state(self, state):
        self.batches = state["batches"]


class Scripted(keras.callbacks.Callback):
    """Dictates each epoch's validation scores."""

    def __init__(self, accuracies, losses=None):
        super().__init__()
        self.accuracies, self.losses = accuracies, losses or [1] * len(accuracies)

    def on_epoch_end(self, epoch, logs=None):
        logs.update(val_accuracy=float(self.accuracies[epoch]), val_loss=self.losses[epoch])


class Poison(keras.callbacks.Callback):
    def __init__(self, epoch):
        super().__init__()
        self.epoch = epoch

    def on_epoch_begin(self, epoch, logs=None):
        if epoch + 1 == self.epoch:
            weight = self.model.trainable_weights[0]
            weight.assign(np.full(weight.shape, np.nan))


class Signal(keras.callbacks.Callback):
    """Signals its own process once, inside an epoch."""

    def __init__(self, name, epoch=2, times=1):
        super().__init__()
        self.number, self.at, self.times = getattr(signal, name), epoch, times

    def on_epoch_begin(self, epoch, logs=None):
        self.epoch = epoch + 1

    def on_train_batch_end(self, batch, logs=None):
        if (self.epoch, batch) == (self.at, 4) and not Path("signalled").exists():
            Path("signalled").touch()
            for _ in range(self.times):
                os.kill(os.getpid(), self.number)


class Meddler(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        self.model.optimizer.learning_rate = 0.5


class Recorder(keras.callbacks.Callback):
    def __init__(self, **arguments):
        super().__init__()
        Path("arguments.json").write_text(json.dumps(arguments))


class Fate(keras.callbacks.Callback):
    """Ends the run in its third epoch, unless a file named `spared` exists."""

    def __init__(self, fate):
        super().__init__()
        self.fate = fate

    def on_epoch_begin(self, epoch, logs=None):
        if epoch == 2 and not Path("spared").exists():
            if self.fate == "raise":
                raise RuntimeError("no luck")
            if os.environ.get("FATE", self.fate) == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
