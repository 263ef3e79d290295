"""The pictures in reports, as PNG. Margins are fixed, since layout is slower than drawing."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

History = Sequence[Mapping[str, float]]

TRAIN, VALIDATION, MARK = "#8a94a6", "#1f6feb", "#d1242f"
STYLE: Any = {
    # Users' names may hold dollar signs.
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
MOST_NAMED_CLASSES = 40


def _png(figure: Figure) -> bytes:
    # A name may have letters that the font lacks. The page shows it as text too.
    with io.BytesIO() as out, warnings.catch_warnings(action="ignore"):
        figure.savefig(out, format="png", dpi=100, pil_kwargs={"compress_level": 3})
        return out.getvalue()


def _short(name: str, length: int = 18) -> str:
    return name if len(name) <= length else name[: length - 1] + "…"


def _column(history: History, name: str) -> list[float]:
    return [row.get(name, np.nan) for row in history]


def _stacked(labels: Sequence[str], right: float = 0.98) -> tuple[Figure, Any]:
    """Panels over one axis of epochs, with the learning rate last."""
    height = 2.2 * len(labels) + 1.7
    figure = Figure(figsize=(9, height))
    layout = {"left": 0.1, "right": right, "top": 0.97, "bottom": 0.5 / height, "hspace": 0.12}
    panels = figure.subplots(
        len(labels) + 1, sharex=True, height_ratios=[*[2] * len(labels), 1], gridspec_kw=layout
    )
    for panel, label in zip(panels, [*labels, "learning rate"], strict=True):
        panel.set_ylabel(label)
        panel.yaxis.set_major_locator(MaxNLocator(4))
        panel.grid(alpha=0.25)
    panels[-1].set_xlabel("epoch")
    panels[-1].xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
    return figure, panels


@rc_context(STYLE)
def curves(history: History, metric: str, best: int | None, drops: Sequence[int]) -> bytes:
    names = list(dict.fromkeys(["loss", metric]))
    figure, panels = _stacked(names)
    epochs, dots = _column(history, "epoch"), "." * (len(history) < 60)
    for panel, name in zip(panels, names, strict=False):
        for key, label, colour in (
            (name, "training", TRAIN),
            (f"val_{name}", "validation", VALIDATION),
        ):
            if key in history[0]:
                panel.plot(epochs, _column(history, key), f"{dots}-", color=colour, label=label)
    panels[-1].plot(epochs, _column(history, "learning_rate"), f"{dots}-", color="#24292f")
    for panel in panels:
        if best:
            panel.axvline(best, color=MARK, linewidth=1, label=f"best epoch, {best}")
        for drop in drops:
            label = "plateau drop" * (drop == drops[0])
            panel.axvline(drop, color="#bf8700", linestyle=":", label=label)
    panels[-1].set_ylim(0, 1.1 * max(_column(history, "learning_rate")) or None)
    panels[0].legend(loc="upper right")
    return _png(figure)


@rc_context(STYLE)
def overlaid(histories: Mapping[str, History], monitor: str) -> bytes:
    """The first ten are coloured and named."""
    figure, panels = _stacked([monitor], right=0.68)
    for place, (name, history) in enumerate(histories.items()):
        style = (
            {"label": f" {_short(name, 48)}"} if place < 10 else {"color": "#d0d7de", "zorder": 1}
        )
        for panel, key in zip(panels, (monitor, "learning_rate"), strict=True):
            dots = "." * (len(history) < 3)
            panel.plot(_column(history, "epoch"), _column(history, key), f"{dots}-", **style)
    peaks = [max(_column(history, "learning_rate")) for history in histories.values()]
    if max(peaks) > 30 * min(peaks) > 0:
        panels[-1].set_yscale("log")
    panels[0].legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=7.5)
    return _png(figure)


@rc_context(STYLE)
def against(key: str, values: Sequence[str], scores: Sequence[float], monitor: str) -> bytes:
    """The first point is the best."""
    figure = Figure(figsize=(4.4, 3))
    axes = figure.add_axes((0.17, 0.2, 0.79, 0.76), xlabel=key, ylabel=monitor)
    x: Sequence[Any]
    try:
        x = [float(value) for value in values]
        axes.xaxis.set_major_locator(MaxNLocator(4))
        if max(x) > 30 * min(x) > 0:
            axes.set_xscale("log")
    except ValueError:
        x = [_short(value, 12) for value in values]
    axes.scatter(x, scores, c=[MARK, *[VALIDATION] * (len(x) - 1)], alpha=0.8)
    axes.margins(0.12)
    axes.grid(alpha=0.25)
    return _png(figure)


@rc_context(STYLE)
def confusion(counts: np.ndarray, classes: Sequence[str]) -> bytes:
    """Shaded by each true class's share, so that a rare class shows as well as a common one."""
    side = float(np.clip(3.6 + len(classes) / 6, 4, 9))
    names = [_short(name) for name in classes] * (len(classes) <= MOST_NAMED_CLASSES)
    margin = (0.6 + 0.07 * max(map(len, names), default=2)) / side
    figure = Figure(figsize=(side, side))
    axes = figure.add_axes((margin, margin, 0.98 - margin, 0.98 - margin))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    axes.set(xlabel="predicted", ylabel="true")
    if names:
        axes.set_xticks(range(len(names)), names, rotation=90 * (max(map(len, names)) > 2))
        axes.set_yticks(range(len(names)), names)
    for true, guess in np.argwhere(counts) if len(classes) <= 20 else ():
        colour = "white" if shares[true, guess] > 0.35 else "black"
        axes.text(guess, true, counts[true, guess], ha="center", va="center", color=colour, size=8)
    return _png(figure)


@rc_context(STYLE)
def predicted_against_true(y: np.ndarray, outputs: np.ndarray) -> bytes:
    figure = Figure(figsize=(5, 5))
    axes = figure.add_axes((0.16, 0.12, 0.8, 0.84), xlabel="true", ylabel="predicted")
    every = len(y) // 5000 + 1
    axes.scatter(y[::every], outputs[::every], s=9, color=VALIDATION, alpha=0.5, linewidths=0)
    axes.plot(*[[y.min(), y.max()]] * 2, color=TRAIN, linewidth=1)
    return _png(figure)
