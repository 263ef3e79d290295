"""A table of photos' paths and labels."""

from pathlib import Path

import pandas as pd

from stepwell.data.arrays import SPLIT_SPELLINGS
from stepwell.data.cells import as_categories
from stepwell.data.image_folders import Photo, composed
from stepwell.data.pixels import SUFFIXES
from stepwell.data.table_files import find_column, read_frame
from stepwell.errors import InputError
from stepwell.schema.data import ImagesData

LABEL_NAMES = ("label", "class", "category", "target")


def list_photos(settings: ImagesData) -> tuple[list[Photo], list[str]]:
    """Paths count from the table's own folder. A column named `split` is followed."""
    source = Path(settings.path)
    frame, notes = read_frame(source, [settings.target] if settings.target else LABEL_NAMES)
    text = {name: frame[name].fillna("").astype(str) for name in frame.columns}
    paths = next((n for n in text if text[n].str.lower().str.endswith(SUFFIXES).mean() > 0.5), None)
    if paths is None:
        raise InputError(f"data.path: no column of {source.name} holds paths such as cats/1.jpg")
    split = next((name for name in text if name.lower() == "split"), None)
    group = settings.group and find_column("data.group", settings.group, frame)
    others = [name for name in text if name not in (paths, split, group)]
    labels = as_categories(frame[_label_column(settings, frame, others)])
    names = text[paths].str.replace("\\", "/")
    splits = text[split].str.lower().map(SPLIT_SPELLINGS) if split else names.map(lambda _: "train")
    if split and splits.isna().any():
        row = frame.index[splits.isna()][0]
        raise InputError(
            f"{source.name}, row {row}: {split} is not train, val or test: '{text[split][row]}'"
        )
    keys = text[group].where(text[group] != "", names) if group else names
    photos = [
        Photo(source.parent / name, composed(label), where, composed(key))
        for name, label, where, key in zip(names, labels, splits, keys, strict=True)
        if label and name
    ]
    if lacking := len(frame) - len(photos):
        notes.append(f"{lacking:,} row(s) with no path or no label are left out")
    return photos, notes


def _label_column(settings: ImagesData, frame: pd.DataFrame, others: list[str]) -> str:
    if settings.target:
        return find_column("data.target", settings.target, frame)
    likely = [name for name in others if name.lower() in LABEL_NAMES] or others
    if len(likely) != 1:
        raise InputError(f"Name the column of labels with data.target. Columns: {list(frame)}")
    return likely[0]
