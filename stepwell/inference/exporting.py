"""Writing a model in another format, and keeping the file only if it agrees with Keras."""

import re
import shutil
import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from stepwell import console, internals, scores, seeding, startup
from stepwell.data.dataset import Dataset
from stepwell.errors import InputError, StepwellError, describe
from stepwell.inference import labelled
from stepwell.inference.formats import FORMATS, Format, Runner
from stepwell.inference.inputs import Inputs
from stepwell.inference.trained import Trained

CALIBRATION_ROWS = 500
VALUES_TO_CHECK_ON = 2**23
# Of a probability, or of the largest value.
FLOAT_TOLERANCE = 1e-4
# The share of rows whose class may change; or the error, as a share of the values' spread.
INT8_TOLERANCE = 0.1


def export(trained: Trained, name: str, path: Path) -> list[dict[str, Any]]:
    """Returns a row about the Keras model and one about the file."""
    kind = FORMATS[name]
    kind.check_installed()
    for layer in internals.all_layers(trained.model):
        if isinstance(layer, kind.cannot_hold):
            raise _cannot_hold(name, f"the {type(layer).__name__} layer {layer.name}")
    if path.is_dir() and not (name == "saved_model" and (path / "saved_model.pb").exists()):
        raise InputError(f"{path} is a folder that would be replaced. Choose another with -o.")
    dataset = _data(trained, kind)
    batches, y = _rows_to_check_on(trained, dataset)
    calibration = _calibration(dataset) if dataset and kind.is_quantised else None
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=path.parent) as scratch:
        written = Path(scratch, kind.file_name)
        try:
            with startup.hushed(), console.silenced():
                kind.write(trained, written, calibration)
                run = kind.load(trained, written)
                theirs = np.concatenate([run(x) for x in batches])
        except OSError:
            raise
        except Exception as error:
            raise _cannot_hold(name, _culprit(trained, error), error) from error
        ours = np.concatenate([trained.outputs(x) for x in batches])
        rows = [
            _row("Keras", trained.path, trained.outputs, batches[0], ours, y, trained),
            _row(name, written, run, batches[0], theirs, y, trained),
        ]
        rows[0]["largest difference"], rows[1]["largest difference"] = (
            None,
            float(np.abs(theirs - ours).max()),
        )
        if not _agrees(ours, theirs, kind.is_quantised, bool(trained.classes)):
            raise StepwellError(
                f"The {name} file disagrees with the Keras model, and was not kept.\n"
                + console.table(rows)
            )
        if path.is_dir():
            shutil.move(path, Path(scratch, "replaced"))
        written.replace(path)
    return rows


def _cannot_hold(name: str, what: str, error: Exception | None = None) -> InputError:
    other = "The .keras file" if name == "saved_model" else "--format saved_model"
    return InputError(
        f"{name} cannot hold {what}. {other} can. {describe(error) if error else ''}".strip()
    )


def _culprit(trained: Trained, error: Exception) -> str:
    """A layer that the converter's message names."""
    named = [
        layer
        for layer in internals.all_layers(trained.model)
        if not hasattr(layer, "layers")
        and re.search(rf"/{re.escape(layer.name)}(_\d+)?/", str(error))
    ]
    return f"the {type(named[0]).__name__} layer {named[0].name}" if named else "this model"


def _data(trained: Trained, kind: Format) -> Dataset | None:
    try:
        return labelled.own_data(trained)
    except InputError as error:
        if kind.is_quantised:
            raise InputError(f"int8 is calibrated on the run's training rows. {error}") from error
        console.note(f"the file is checked on made-up rows, and not scored. {error}")
        return None


def _rows_to_check_on(
    trained: Trained, dataset: Dataset | None
) -> tuple[list[Inputs], np.ndarray | None]:
    if dataset and len(dataset.splits) > 1:
        most = int(np.clip(VALUES_TO_CHECK_ON // np.prod(dataset.input_shape), 400, 20_000))
        rows = labelled.held_out(trained, dataset, most)
        return [batch.x for batch in rows.source.batches], labelled.numbered(trained, rows.y)
    if dataset:
        return [dataset.raw(dataset.train.x[:64])], None
    random, signature = seeding.stream(0, "export"), trained.signature
    columns = {
        c.name: random.choice(np.array(c.vocabulary, object), 16)
        if c.vocabulary
        else random.normal(size=16)
        for c in signature.columns
    }
    return [columns or random.uniform(*trained.range, (16, *signature.shape))], None


def _calibration(dataset: Dataset) -> list[Inputs]:
    rows = seeding.row_order(0, 0, len(dataset.train))[:CALIBRATION_ROWS]
    return [
        dataset.raw(dataset.train.x[some]) for some in np.array_split(rows, -(-len(rows) // 10))
    ]


def _agrees(ours: np.ndarray, theirs: np.ndarray, is_quantised: bool, has_classes: bool) -> bool:
    if not is_quantised:
        return np.abs(theirs - ours).max() <= FLOAT_TOLERANCE * max(np.abs(ours).max(), 1)
    if has_classes:
        changed = scores.per_class(ours).argmax(axis=1) != scores.per_class(theirs).argmax(axis=1)
        return changed.mean() <= INT8_TOLERANCE
    return np.sqrt(np.mean((theirs - ours) ** 2)) <= INT8_TOLERANCE * ours.std()


def _row(
    name: str,
    path: Path,
    run: Runner,
    batch: Inputs,
    outputs: np.ndarray,
    y: np.ndarray | None,
    trained: Trained,
) -> dict[str, Any]:
    size = sum(file.stat().st_size for file in (path.rglob("*") if path.is_dir() else [path]))
    one = tf.nest.map_structure(lambda values: values[:1], batch)
    seconds = float(np.median(timeit.repeat(lambda: run(one), number=1, repeat=15)))
    row = {
        "model": name,
        "size": f"{size / 1e6:.2f} MB",
        "one row takes": f"{seconds * 1e3:.2f} ms",
    }
    if y is None or not np.isfinite(outputs).all():
        return row
    metric, value = next(iter(scores.assess(y, outputs, trained.classes)["metrics"].items()))
    return row | {f"{metric} on {len(y):,} rows": value}
