"""Rows with known targets to score a trained model on: the run's own, or other data."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stepwell import console, data
from stepwell.config.overrides import key_of
from stepwell.config.recorded import data_settings
from stepwell.data import cells
from stepwell.data.arrays import read_splits
from stepwell.data.dataset import Dataset
from stepwell.data.images import photos_in
from stepwell.data.table import decimal_mark_of, target_values
from stepwell.data.table_files import find_column
from stepwell.data.targets import labels_in
from stepwell.errors import InputError, suggest
from stepwell.inference import inputs
from stepwell.inference.inputs import Batch, Source
from stepwell.inference.trained import Trained, needs_trust
from stepwell.schema import data as schema

# The first of these that other data has is scored.
PREFERRED = ("test", "val", "train")


@dataclass(frozen=True)
class Labelled:
    description: str
    source: Source
    y: np.ndarray
    """Class names, or values."""


def own_data(trained: Trained, overrides: Sequence[str] = ()) -> Dataset:
    """The data that the run trained on, split as it was."""
    if trained.config["data.name"] == "custom" and not trained.trusts_code:
        raise needs_trust("data", trained.config["data.path"])
    dataset = data.load(data_settings(trained.run, overrides))
    if dataset.fingerprint() != trained.run.read_summary()["data"]["fingerprint"]:
        raise InputError(
            f"The data has changed since {trained.run} was trained, so its held-out rows may not "
            "be the same. To score all the rows of some data, name it with data.path=..."
        )
    return dataset


def held_out(trained: Trained, dataset: Dataset, most: int | None = None) -> Labelled:
    name = next((name for name in PREFERRED[:2] if name in dataset.splits), None)
    if name is None:
        raise InputError(f"{trained.run} held out no rows. Name some to score with data.path=...")
    split, size = dataset.splits[name], trained.signature.batch_size
    split = split.take(slice(None, None, -(-len(split) // (most or len(split)))))

    def batches() -> Iterator[Batch]:
        for start in range(0, len(split), size):
            x = split.x[start : start + size]
            yield Batch(range(start, start + len(x)), dataset.raw(x), [""] * len(x))

    y = np.array(dataset.classes)[split.y] if dataset.classes else split.y
    return Labelled(f"the {name} split", Source(len(split), batches()), y)


def find(trained: Trained, overrides: Sequence[str]) -> Labelled:
    if not {"data", "data.path"} & set(map(key_of, overrides)):
        return held_out(trained, own_data(trained, overrides))
    settings = data_settings(trained.run, overrides)
    if settings.name == "custom" and "data.path" not in map(key_of, overrides):
        return held_out(trained, own_data(trained, overrides))
    path = Path(getattr(settings, "path", settings.name))
    # The run's own data in another place must not be scored with its training rows.
    if path.name == Path(trained.config.get("data.path", trained.config["data.name"])).name:
        with contextlib.suppress(InputError):
            return held_out(trained, own_data(trained, overrides))
    if bool(trained.signature.columns) != isinstance(settings, schema.TableData):
        raise InputError(f"This model cannot read data={settings.name}")
    split, source, y = _other(trained, settings)
    part = "all" if split == "train" else f"the {split} split"
    return Labelled(f"{part} of {console.short_path(path)}", source, y)


def _other(trained: Trained, settings: schema.AnyData) -> tuple[str, Source, np.ndarray]:
    task = "classification" if trained.classes else "regression"
    if isinstance(settings, schema.TableData):
        frame = inputs.read_for(Path(settings.path), trained.signature)
        target = frame[find_column("data.target", settings.target, frame)]
        y = target_values(target, task, decimal_mark_of(frame))
        return "train", inputs.table(frame.loc[y.index], trained.signature), y.to_numpy()
    if isinstance(settings, schema.ImagesData):
        photos, _ = photos_in(settings)
        split = next(name for name in PREFERRED if any(photo.split == name for photo in photos))
        photos = [photo for photo in photos if photo.split == split]
        source = inputs.photos([photo.path for photo in photos], trained.signature)
        return split, source, np.array([photo.label for photo in photos])
    if isinstance(settings, schema.ArraysData):
        splits, classes = read_splits(settings.path, needed=())[0], None
    else:
        whole = {"val_split": 0, "test_split": 0, "folds": None, "task": task}
        dataset = data.load(settings.model_copy(update=whole))
        splits, classes = dataset.splits, dataset.classes
    split = next(name for name in PREFERRED if name in splits)
    x, values = splits[split].x[:], splits[split].y
    return (
        split,
        inputs.array(x, trained.signature),
        np.array(classes)[values] if classes else values,
    )


def numbered(trained: Trained, y: np.ndarray) -> np.ndarray:
    """The targets as the model's outputs stand for them. Classes are matched by name."""
    if trained.classes is None:
        return y.reshape(len(y), -1).astype(float)
    numbers = {cells.category_key(name): at for at, name in enumerate(trained.classes)}
    numbers |= {name: at for at, name in enumerate(trained.classes)}
    names, rows = np.unique(labels_in("test", y).astype(str), return_inverse=True)
    found = [numbers.get(name, numbers.get(cells.category_key(name))) for name in names]
    if None in found:
        unknown = names[found.index(None)]
        hint = suggest(unknown, trained.classes, "Its classes")
        raise InputError(f"The model has no class '{unknown}'. {hint}")
    return np.array(found)[rows]
