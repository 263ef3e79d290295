"""Telling the task from the targets, and numbering the classes."""

import numpy as np

from stepwell.errors import InputError

# Whole numbers with more distinct values than this are classes only if they count from 0 or 1.
FEW_VALUES = 20
MOST_CLASSES = 100_000


def is_one_hot(y: np.ndarray) -> bool:
    is_table = y.ndim == 2 and y.shape[1] > 1 and y.dtype.kind in "biuf"
    return is_table and bool(np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all())


def infer_task(y: np.ndarray) -> str:
    if y.dtype.kind in "US" or is_one_hot(y):
        return "classification"
    if y.size != len(y) or (y.dtype.kind == "f" and (y % 1 != 0).any()):
        return "regression"
    values = np.unique(y).astype(float)
    # Class numbers leave few gaps and repeat. Counts, ages and prices seldom do both.
    are_numbered = values[0] in (0, 1) and values[-1] <= 1.05 * len(values) < len(y) / 2
    return "classification" if len(values) <= FEW_VALUES or are_numbered else "regression"


def encode(
    targets: dict[str, np.ndarray], task: str
) -> tuple[dict[str, np.ndarray], list[str] | None, list[str]]:
    """Each split's targets as training takes them, the class names if any, and notes."""
    if (infer_task(targets["train"]) if task == "auto" else task) == "classification":
        return *as_classes(targets), []
    values = as_values(targets)
    note = (
        "the targets are whole numbers, read as values to predict. "
        "If they are classes, set data.task=classification."
    )
    return values, None, [note] * bool(task == "auto" and (values["train"] % 1 == 0).all())


def as_values(targets: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    if targets["train"].dtype.kind in "US":
        raise InputError("data.task=regression needs numbers to predict, but the target is text")
    return {name: y.reshape(len(y), -1).astype(np.float32) for name, y in targets.items()}


def as_classes(targets: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[str]]:
    """Class numbers for every split, and the class names, which come from the training split."""
    labels = {name: labels_in(name, y) for name, y in targets.items()}
    classes = np.unique(labels["train"])
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise InputError(
            f"The training rows have {len(classes):,} class(es), starting with '{classes[0]}'. "
            f"Classification needs from 2 to {MOST_CLASSES:,}."
        )
    for name, values in labels.items():
        if len(unseen := values[~np.isin(values, classes)]):
            raise InputError(f"The {name} split has the class '{unseen[0]}', but training has not")
    numbers = {name: np.searchsorted(classes, y).astype(np.int32) for name, y in labels.items()}
    return numbers, [str(name) for name in classes]


def labels_in(split: str, y: np.ndarray) -> np.ndarray:
    if is_one_hot(y):
        return y.argmax(axis=1)
    if y.size != len(y):
        raise InputError(
            f"Classification needs one label per row, or one-hot rows, but y_{split} has the "
            f"shape {y.shape}"
        )
    y = y.reshape(-1)
    if y.dtype.kind == "S":
        return np.char.decode(y, "utf-8")
    return y.astype(np.int64) if y.dtype.kind == "f" and (y % 1 == 0).all() else y
