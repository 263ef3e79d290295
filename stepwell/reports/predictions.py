"""`predictions.npz`: the scored model's outputs on held-out rows, and its worst mistakes."""

from pathlib import Path
from typing import Any

import numpy as np

from stepwell import files
from stepwell.data.dataset import Dataset
from stepwell.reports.pictures import are_images, thumbnails
from stepwell.scores import per_class

MISTAKES, MOST_COLUMNS, THUMBNAIL = 24, 12, 96


def save(path: Path, data: Dataset, outputs: dict[str, np.ndarray]) -> None:
    """The mistakes are those of the first split in `outputs`."""
    if not outputs:
        return
    arrays: dict[str, Any] = {
        "split": next(iter(outputs)),
        "classes": np.array(data.classes or [], str),
    }
    for name, values in outputs.items():
        arrays |= {f"{name}_y": data.splits[name].y, f"{name}_outputs": values}
    split, values = data.splits[arrays["split"]], outputs[arrays["split"]]
    if data.classes:
        shares = per_class(values)
        badness = np.where(shares.argmax(axis=1) != split.y, shares.max(axis=1), 0)
    else:
        badness = np.abs(values - split.y).max(axis=1)
    worst = np.argsort(-badness, kind="stable")[:MISTAKES]
    worst = arrays["mistakes"] = worst[badness[worst] > 0]
    if isinstance(raw := data.raw(split.x[worst]), dict):
        shown = data.features[:MOST_COLUMNS]
        arrays["columns"] = np.array([column.name for column in shown])
        arrays["cells"] = np.array([[_cell(v, c.kind) for v in raw[c.name]] for c in shown], str).T
    elif are_images(data.input_shape) and len(worst):
        arrays["thumbnails"] = thumbnails(raw, THUMBNAIL)
    with files.replacing(path) as partial:
        np.savez(partial, **arrays)


def _cell(value: Any, kind: str) -> str:
    if kind == "category" or np.isnan(value):
        return value if kind == "category" else ""
    return str(np.datetime64(int(value // 1), "D")) if kind == "date" else f"{value:g}"
