"""Predictions, a row for each input."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stepwell.errors import InputError
from stepwell.inference import inputs
from stepwell.inference.inputs import Source
from stepwell.inference.trained import Trained
from stepwell.scores import per_class


class Predictor(Trained):
    """What `stepwell.load` returns. `model` is the Keras model, and `classes` its class names."""

    def predict(self, given: Any, top_k: int = 1) -> pd.DataFrame:
        """As `stepwell predict`, for a path or a list of paths, an array or a data frame."""
        are_paths = isinstance(given, list | tuple) and all(map(inputs.is_path, given))
        rows = self.rows(self.sources(given if are_paths else [given]), top_k)
        frame = pd.DataFrame(rows, columns=self.header(top_k))
        return frame if frame["error"].any() else frame.drop(columns="error")

    def sources(self, given: Sequence[Any]) -> list[Source]:
        def is_photos(one: Any) -> bool:
            is_array = not inputs.is_path(one) or Path(one).suffix.lower() in (".npy", ".npz")
            return not (is_array or self.signature.columns)

        sources = []
        # Photos that are named one by one still share batches.
        for are_photos, some in itertools.groupby(given, is_photos):
            if are_photos:
                paths = [path for one in some for path in inputs.photos_at(Path(one))]
                sources.append(inputs.photos(paths, self.signature))
            else:
                sources += [inputs.open_source(one, self.signature) for one in some]
        return sources

    def header(self, top_k: int) -> list[str]:
        if not 1 <= top_k <= len(self.classes or [""]):
            raise InputError(
                f"--top-k must be from 1 to {len(self.classes or [''])} for this model"
            )
        count = top_k if self.classes else self.model.output.shape[1]
        names = ("prediction", "confidence") if self.classes else ("prediction",)
        more = [f"{name}_{n}" for n in range(2, count + 1) for name in names]
        return ["input", "prediction", "confidence", *more, "error"]

    def rows(self, sources: Sequence[Source], top_k: int) -> Iterator[list[Any]]:
        blanks = [None] * (len(self.header(top_k)) - 2)
        for batch in itertools.chain.from_iterable(source.batches for source in sources):
            cells = self._cells(self.outputs(batch.x), top_k)
            for name, row, fault in zip(batch.names, cells, batch.faults, strict=True):
                yield [name, *(blanks if fault else row), fault]

    def _cells(self, outputs: np.ndarray, top_k: int) -> list[list[Any]]:
        if self.classes is None:
            # Through text, so that float32's 0.1 stays 0.1.
            return [[row[0], None, *row[1:]] for row in outputs.astype(str).astype(float).tolist()]
        shares = per_class(outputs)
        best = np.argsort(-shares, axis=1, kind="stable")[:, :top_k]
        confidences = np.take_along_axis(shares, best, axis=1).astype(float).round(6)
        return [
            [cell for at, share in zip(*row, strict=True) for cell in (self.classes[at], share)]
            for row in zip(best.tolist(), confidences.tolist(), strict=True)
        ]
