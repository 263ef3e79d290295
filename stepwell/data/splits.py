"""Holding rows out of the training split."""

import math

import numpy as np

from stepwell import seeding
from stepwell.data.dataset import Split
from stepwell.errors import InputError
from stepwell.schema.data import Data


def missing_shares(present: list[str], settings: Data) -> dict[str, float]:
    """The share to hold out for each split that the data does not bring."""
    # Test comes first, so that its rows do not change with data.val_split.
    shares = {"test": settings.test_split, "val": settings.val_split}
    return {name: share for name, share in shares.items() if share and name not in present}


def held_out(share: float, rows: int) -> int:
    # Rounded first, or 0.07 of 100 rows would be 8.
    return math.ceil(round(share * rows, 6))


def hold_out(splits: dict[str, Split], settings: Data, stratify: bool) -> dict[str, Split]:
    whole = splits["train"]
    labels = whole.y if stratify else np.zeros(len(whole), int)
    rows, held = np.arange(len(whole)), {}
    for name, share in missing_shares(list(splits), settings).items():
        count = held_out(share, len(whole))
        if count > len(rows) - len(np.unique(labels)):
            raise InputError(
                f"data.{name}_split={share} holds out {count} of only {len(whole)} rows, which "
                f"leaves too few to train on. Lower it, or bring more data."
            )
        picked = pick_evenly(labels[rows], count, seeding.stream(settings.split_seed, name))
        held[name], rows = whole.take(rows[picked]), np.delete(rows, picked)
    return splits | held | ({"train": whole.take(rows)} if held else {})


def pick_evenly(labels: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """`count` random rows, in proportion from each class, but never a class's last one.

    scikit-learn's stratified split refuses rare classes, and can hold out all of a small one.
    """
    shuffled = random.permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    spare = np.delete(by_class, np.unique(labels[by_class], return_index=True)[1])
    return np.sort(spare[((np.arange(count) + 0.5) * len(spare) / count).astype(int)])
