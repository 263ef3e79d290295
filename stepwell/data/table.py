"""A table as a dataset."""

from pathlib import Path

import numpy as np
import pandas as pd

from stepwell import console
from stepwell.data import cells as read
from stepwell.data import columns, targets
from stepwell.data.dataset import Column, Dataset, Split
from stepwell.data.splits import split_rows
from stepwell.data.table_files import find_column, read_frame
from stepwell.errors import InputError
from stepwell.schema.data import TableData

OVERRULES = {"ignore": "unused", "numbers": "number", "categories": "category", "dates": "date"}


def read_table(settings: TableData) -> Dataset:
    frame, notes = read_frame(Path(settings.path), [settings.target])
    target = find_column("data.target", settings.target, frame)
    mark = "" if settings.decimal == "auto" else settings.decimal
    mark = mark or decimal_mark_of(frame)
    y = target_values(frame[target], settings.task, mark)
    if lacking := len(frame) - len(y):
        notes.append(f"{lacking:,} row(s) with no {target} are left out")
    frame = frame.loc[y.index]
    values = y.to_numpy(float if pd.api.types.is_numeric_dtype(y) else str)
    labels, classes, target_notes = targets.encode({"train": values}, settings.task)
    if classes and len(classes) > max(len(y) / 2, columns.FEW_ROWS):
        raise InputError(
            f"data.target: '{target}' has {len(classes):,} different values in {len(y):,} rows, "
            "too many to be classes"
        )
    group = settings.group and find_column("data.group", settings.group, frame)
    strata = labels["train"] if classes else np.zeros(len(y), int)
    rows = split_rows(strata, settings, groups=_groups(frame[group]) if group else None)
    styles = {"number": mark, "date": "" if settings.date_order == "auto" else settings.date_order}
    found = []
    for column in _kinds(frame, settings, target, group):
        cells = frame[column.name]
        column = columns.with_style(column, cells, styles.get(column.kind, ""))
        found.append(columns.with_vocabulary(column, cells.iloc[rows["train"]]))
    # Numbers come first, so that the model can slice them off.
    found.sort(key=lambda column: ("number", "date", "category", "unused").index(column.kind))
    used = [column for column in found if column.kind != "unused"]
    unused = [f"{c.name} ({c.why})" for c in found if c.kind == "unused" and "data." not in c.why]
    if not used:
        raise InputError(f"The table has no column to learn from. {console.listed(unused)}")
    notes += [f"these columns are not learned from: {console.listed(unused)}"] * bool(unused)
    whole = Split(columns.as_matrix(used, frame), labels["train"])
    splits = {name: whole.take(some) for name, some in rows.items()}
    return Dataset(splits, classes, notes + target_notes, found)


def decimal_mark_of(frame: pd.DataFrame) -> str:
    """The one mark that the table's first rows show beyond doubt; or `both`, or `""`."""
    marks = read.decimal_marks(read.values_in(frame.head(200).melt(value_name="\0")["\0"]))
    return "both" if len(marks) > 1 else "".join(marks)


def target_values(cells: pd.Series, task: str, mark: str) -> pd.Series:
    """Numbers or text, for the rows that have a target."""
    text = read.values_in(cells)
    fits = read.are_numbers(text)
    if text.empty:
        raise InputError(f"data.target: the column '{cells.name}' is empty")
    is_mostly_numbers = fits.mean() >= columns.NEARLY_ALL and text.nunique() > columns.FEW_ROWS
    if fits.all() and (task == "regression" or not text.str.match(r"0\d").any()):
        return read.as_numbers(cells, read.decimal_mark(cells, mark)).dropna()
    if not fits.all() and (task == "regression" or (task == "auto" and is_mostly_numbers)):
        row = text.index[~fits][0]
        raise InputError(
            f"data.target: row {row} of '{cells.name}' has '{text[row]}', "
            "which is not a number. Correct it, or set data.task=classification."
        )
    names = read.as_categories(cells)
    return names[names != ""]


def _groups(cells: pd.Series) -> np.ndarray:
    """A row with no group is one of its own."""
    names = read.as_categories(cells)
    return np.where(names == "", -1 - np.arange(len(names)), pd.factorize(names, sort=True)[0])


def _kinds(
    frame: pd.DataFrame, settings: TableData, target: str, group: str | None
) -> list[Column]:
    told: dict[str, Column] = {}
    for key, kind in OVERRULES.items():
        for name in getattr(settings, key):
            name = find_column(f"data.{key}", name, frame)
            if name in told or name == target:
                other = told[name].why if name in told else "data.target"
                raise InputError(f"'{name}' is in both data.{key} and {other}")
            told[name] = Column(name, kind, f"data.{key}")
    if group:
        told.setdefault(group, Column(group, "unused", "data.group"))
    if settings.features is not None:
        wanted = {find_column("data.features", name, frame) for name in settings.features}
        others = set(frame.columns) - wanted
        told |= {name: Column(name, "unused", "not in data.features") for name in others}
    return [
        told.get(name) or Column(name, *columns.infer_kind(frame[name]))
        for name in frame.columns
        if name != target
    ]
