"""Rows that stay on disk, and are read as they are needed."""

import copy
import math
import threading
import weakref
from typing import IO, Self

import numpy as np


class StoredRows:
    """Some rows of a file of equal rows. Indexing reads them, as it would from an array.

    A memory map would count every row ever read as the process's own memory.
    """

    def __init__(
        self, file: IO[bytes], row_shape: tuple[int, ...], dtype: np.dtype, digests: np.ndarray
    ) -> None:
        """`digests` identifies each row's content. The file closes with the last of its views."""
        self._file, self._lock = file, threading.Lock()
        self._digests, self._rows = digests, np.arange(len(digests))
        self._row_shape, self.dtype = row_shape, dtype
        weakref.finalize(self._lock, file.close)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self._row_shape

    @property
    def row_bytes(self) -> int:
        return math.prod(self._row_shape) * self.dtype.itemsize

    @property
    def digests(self) -> np.ndarray:
        return self._digests[self._rows]

    def view(self, rows: np.ndarray | slice) -> Self:
        some = copy.copy(self)
        some._rows = self._rows[rows]
        return some

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        offsets = (self._rows[rows] * self.row_bytes).tolist()
        found = np.empty((len(offsets), *self._row_shape), self.dtype)
        with self._lock:
            for row, offset in zip(found, offsets, strict=True):
                self._file.seek(offset)
                if self._file.readinto(row) != row.nbytes:  # type: ignore[attr-defined]
                    raise OSError(None, "it has been cut short", self._file.name)
        return found
