"""Scores that need all of a split's outputs at once."""

import math

import numpy as np

from stepwell.monitor import TOP_K


def per_class(outputs: np.ndarray) -> np.ndarray:
    """A probability for each class, also where one output serves two."""
    return np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs


def score(name: str, y: np.ndarray, outputs: np.ndarray) -> float:
    """F1 and AUC are means over the classes. NaN where the rows leave a score undefined."""
    from sklearn import metrics

    if not np.isfinite(outputs).all():
        return math.nan
    if name == "r2":
        return float(metrics.r2_score(y, outputs)) if len(y) > 1 else math.nan
    shares = per_class(outputs)
    if top := TOP_K.fullmatch(name):
        best = np.argsort(-shares, axis=1, kind="stable")[:, : int(top[1])]
        return float((best == y[:, None]).any(axis=1).mean())
    if name == "f1":
        return float(metrics.f1_score(y, shares.argmax(axis=1), average="macro"))
    present = np.unique(y)
    if len(present) < 2:
        return math.nan
    return float(np.mean([metrics.roc_auc_score(y == c, shares[:, c]) for c in present]))
