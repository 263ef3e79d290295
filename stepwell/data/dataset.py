"""Data as the engine sees it."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Split:
    x: np.ndarray
    y: np.ndarray
    """Class numbers, or a float32 column per target."""

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray | slice) -> "Split":
        return Split(self.x[rows], self.y[rows])


@dataclass(frozen=True)
class Dataset:
    splits: dict[str, Split]
    """`train`, and `val` and `test` where they have rows."""
    classes: list[str] | None
    """None for regression."""
    notes: list[str] = field(default_factory=list)

    @property
    def train(self) -> Split:
        return self.splits["train"]

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.train.x.shape[1:]

    @property
    def num_outputs(self) -> int:
        return self.train.y.shape[1] if self.classes is None else len(self.classes)

    def describe(self) -> str:
        sizes = ", ".join(f"{len(self.splits[s]):,} {s}" for s in SPLITS if s in self.splits)
        shape = "×".join(map(str, self.input_shape))
        count = self.num_outputs
        goal = f"{count} classes" if self.classes else f"regression of {count} value(s)"
        return f"{sizes}; inputs {shape}; {goal}"

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr(self.classes).encode())
        for name, split in sorted(self.splits.items()):
            for array in (split.x, split.y):
                digest.update(f"{name}{array.shape}{array.dtype}".encode())
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
