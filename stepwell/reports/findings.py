"""What a run's curves and mistakes show, in plain words, each with something to try."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stepwell.monitor import Monitor
from stepwell.reports.figures import History
from stepwell.scores import wilson_interval


class Finding(NamedTuple):
    text: str
    override: str


def in_curves(
    history: History, summary: dict[str, Any], config: dict[str, Any]
) -> Iterator[Finding]:
    rate, epochs = config["optimizer.lr"], len(history)
    if summary["status"] == "failed" and "NaN" in summary["stop_reason"]:
        yield Finding("Training diverged.", f"optimizer.lr={rate / 10:g}")
    if epochs < 3:
        return
    loss = np.array([row["loss"] for row in history])
    if loss[-1] > 0.97 * loss[0]:
        wobbles = (np.diff(loss) > 0).any()
        change = f"optimizer.lr={rate * (0.1 if wobbles else 10):g}"
        yield Finding("The training loss has hardly fallen.", change)
        return
    if "val_loss" not in history[0]:
        return
    held_out = np.array([row["val_loss"] for row in history])
    low, recent = int(held_out.argmin()), max(epochs // 4, 1)
    has_risen = held_out[-3:].min() > 1.1 * held_out[low] and loss[-1] < loss[low]
    is_left_behind = 2 * loss[-1] < min(loss[low], held_out[low])
    if epochs - low > 3 and (has_risen or is_left_behind):
        cure = f"optimizer.weight_decay={max(10 * config['optimizer.weight_decay'], 1e-3):g}"
        if config["data.name"] == "images" and config["augment.name"] != "strong":
            cure = "augment=strong"
        yield Finding(
            f"Overfitting from epoch {low + 1}: the validation loss went from {held_out[low]:.3g} "
            f"to {held_out[-1]:.3g}, while the training loss kept falling.",
            cure,
        )
    best = min(history, key=Monitor(summary["monitor"]).rank)["epoch"]
    if best > epochs - recent and held_out[-1] < 0.98 * held_out[: epochs - recent].min():
        yield Finding("It was still improving at the end.", f"train.epochs={2 * epochs}")


def in_mistakes(
    y: np.ndarray, guesses: np.ndarray, classes: Sequence[str], config: dict[str, Any]
) -> Iterator[Finding]:
    sizes = np.bincount(y, minlength=len(classes))
    recalls = np.bincount(y, guesses == y, len(classes)) / np.maximum(sizes, 1)
    weak = np.flatnonzero((sizes >= 5) & (sizes < sizes.max() / 3) & (recalls < 0.6))
    if len(weak) and config["train.class_weights"] == "none":
        worst = weak[recalls[weak].argmin()]
        yield Finding(
            f"The rare class “{classes[worst]}” is found in only {recalls[worst]:.0%} of its rows.",
            "train.class_weights=balanced",
        )
    low, high = wilson_interval(int((guesses == y).sum()), len(y))
    if high - low > 0.1 and not config["data.folds"]:
        yield Finding(
            f"With only {len(y)} rows to score, the true accuracy may be anywhere from {low:.0%} "
            f"to {high:.0%}.",
            "-m data.folds=5 data.fold=0,1,2,3,4",
        )
