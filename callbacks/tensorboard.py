import contextlib
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

Event = tf.compat.v1.Event

RUNS = ("train", "validation", "metrics")
SUFFIX = ".stepwell"
STEP_TAGS = {
    "learning_rate": "learning_rate_by_step",
    "sparse_learning_rate": "sparse_learning_rate_by_step",
    "gradient_norm": "gradient_norm",
    "loss_scale": "loss_scale",
}


class TensorBoard(keras.callbacks.Callback):
    """Writes each epoch's metrics, and the rate that each step applied.

    Its state is the length of its files. A resumed run cuts them back to that, so that the steps
    it repeats appear once.
    """

    def __init__(self, folder: Path, per_step: bool) -> None:
        super().__init__()
        self.folder, self.per_step = folder, per_step
        self._lengths: dict[str, int] = {}
        self._writers: dict[str, tf.io.TFRecordWriter] = {}

    def on_steps(self, first_step: int, readings: Mapping[str, np.ndarray]) -> None:
        if self.per_step:
            names = [name for name in STEP_TAGS if name in readings]
            tags = [STEP_TAGS[name] for name in names]
            steps = np.stack([readings[name] for name in names], axis=1).tolist()
            self._write(
                "metrics",
                ((t, zip(tags, row, strict=True)) for t, row in enumerate(steps, first_step)),
            )

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        for name, value in logs.items():
            is_metric = f"val_{name}" in logs or name in ("loss", "accuracy", "mae", "rmse")
            run = "validation" if name.startswith("val_") else "train" if is_metric else "metrics"
            self._write(run, [(epoch + 1, [(name.removeprefix("val_"), value)])])

    def _write(self, run: str, points: Iterable[tuple[int, Iterable[tuple[str, float]]]]) -> None:
        try:
            writer = self._writers.get(run) or self._open(run)
            now = time.time()
            for step, values in points:
                event = Event(wall_time=now, step=step)
                for tag, value in values:
                    event.summary.value.add(tag=tag, simple_value=value)
                writer.write(event.SerializeToString())
            writer.flush()
        except tf.errors.OpError as error:
            raise OSError(None, error.message.rpartition("; ")[2], str(self.folder)) from error

    def _open(self, run: str) -> tf.io.TFRecordWriter:
        if not self._writers:
            self._rewind()
        (self.folder / run).mkdir(parents=True, exist_ok=True)
        path = self.folder / run / f"events.out.tfevents.{time.time():.6f}{SUFFIX}"
        writer = self._writers[run] = tf.io.TFRecordWriter(str(path))
        writer.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        return writer

    def _files(self) -> dict[str, Path]:
        paths = [path for run in RUNS for path in (self.folder / run).glob(f"*{SUFFIX}")]
        return {path.relative_to(self.folder).as_posix(): path for path in paths}

    def _rewind(self) -> None:
        for name, path in self._files().items():
            if name not in self._lengths:
                path.unlink()
            elif path.stat().st_size > self._lengths[name]:
                os.truncate(path, self._lengths[name])

    def close(self) -> None:
        for writer in self._writers.values():
            # Everything was flushed as it was written, or has raised already.
            with contextlib.suppress(tf.errors.OpError):
                writer.close()

    def get_state(self) -> dict[str, Any]:
        if self._writers:
            self._lengths = {name: path.stat().st_size for name, path in self._files().items()}
        return {"lengths": self._lengths}

    def set_state(self, state: dict[str, Any]) -> None:
        self._lengths = state["lengths"]
