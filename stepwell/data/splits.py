"""Holding rows out of the training split."""

import math
from collections.abc import Collection

import numpy as np

from stepwell import seeding
from stepwell.data.dataset import Split
from stepwell.errors import InputError
from stepwell.schema.data import Data


def missing_shares(present: Collection[str], settings: Data) -> dict[str, float]:
    """The share to hold out for each split that the data does not bring."""
    if settings.folds and "val" in present:
        raise InputError("data.folds takes the place of the validation split, but the data has one")
    # Test comes first, so that its rows do not change with data.val_split.
    shares = {"test": settings.test_split, "val": 0 if settings.folds else settings.val_split}
    return {name: share for name, share in shares.items() if share and name not in present}


def held_out(share: float, rows: int) -> int:
    # Rounded first, or 0.07 of 100 rows would be 8.
    return math.ceil(round(share * rows, 6))


def hold_out(splits: dict[str, Split], settings: Data, stratify: bool) -> dict[str, Split]:
    whole = splits["train"]
    rows = split_rows(whole.y if stratify else np.zeros(len(whole), int), settings, list(splits))
    return splits | {name: whole.take(some) for name, some in rows.items() if len(rows) > 1}


def split_rows(
    labels: np.ndarray,
    settings: Data,
    present: Collection[str] = (),
    groups: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """The rows of `train` and of each split that is held out from it, in proportion by label."""
    if groups is None:
        return _split_units(labels, settings, present, "rows")
    _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
    chosen = _split_units(labels[first], settings, present, "groups")
    return {name: np.flatnonzero(np.isin(group_of, some)) for name, some in chosen.items()}


def _split_units(
    labels: np.ndarray, settings: Data, present: Collection[str], unit: str
) -> dict[str, np.ndarray]:
    rest, held = np.arange(len(labels)), {}
    for name, share in missing_shares(present, settings).items():
        count = held_out(share, len(labels))
        if count > len(rest) - len(np.unique(labels)):
            raise InputError(
                f"data.{name}_split={share} holds out {count} of only {len(labels)} {unit}, which "
                f"leaves too few to train on. Lower it, or bring more data."
            )
        picked = pick_evenly(labels[rest], count, seeding.stream(settings.split_seed, name))
        held[name], rest = rest[picked], np.delete(rest, picked)
    if settings.folds:
        if settings.folds > len(rest):
            raise InputError(f"data.folds={settings.folds}, but there are {len(rest)} {unit}")
        dealt = _shuffled_by_class(labels[rest], seeding.stream(settings.split_seed, "folds"))
        picked = np.sort(dealt[settings.fold :: settings.folds])
        held["val"], rest = rest[picked], np.delete(rest, picked)
    return {"train": rest} | held


def _shuffled_by_class(labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    shuffled = random.permutation(len(labels))
    return shuffled[np.argsort(labels[shuffled], kind="stable")]


def pick_evenly(labels: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """`count` random rows, in proportion from each class, but never a class's last one.

    scikit-learn's stratified split refuses rare classes, and can hold out all of a small one.
    """
    by_class = _shuffled_by_class(labels, random)
    spare = np.delete(by_class, np.unique(labels[by_class], return_index=True)[1])
    return np.sort(spare[((np.arange(count) + 0.5) * len(spare) / count).astype(int)])
