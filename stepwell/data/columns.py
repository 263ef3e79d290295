"""Telling what each column of a table is, and turning columns into the model's numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from stepwell.data import cells as read
from stepwell.data.dataset import Column
from stepwell.errors import InputError

ID_NAME = re.compile(r"(.*[\W_])?((?i:id|zip|zipcode|postcode|sku))|.*[a-z](Id|ID)")
NEARLY_ALL = 0.9
# Fewer rows than this may all differ, or count up, by chance.
FEW_ROWS = 20
# Past this many categories, those seen once share a number, which so learns to stand for new ones.
MANY_CATEGORIES = 50
# float32 holds whole numbers exactly up to here.
MOST_CATEGORIES = 2**24 - 1


def infer_kind(cells: pd.Series) -> tuple[str, str]:
    """The column's kind, and the reason."""
    text = read.values_in(cells)
    distinct = text.drop_duplicates()
    if cells.nunique(dropna=False) < 2 or text.empty:
        return "unused", "the same in every row" if len(text) else "empty"
    is_unique = len(text) > FEW_ROWS and len(distinct) > NEARLY_ALL * len(text)
    is_id = bool(ID_NAME.fullmatch(str(cells.name)))
    for kind, test in (("date", _are_dates), ("number", read.are_numbers)):
        fits = test(text)
        if fits.mean() < NEARLY_ALL or (kind == "number" and is_id):
            continue
        if not fits.all():
            if len(distinct) <= FEW_ROWS:
                break
            row = text.index[~fits][0]
            raise InputError(
                f"Column '{cells.name}' holds {kind}s, but row {row} has "
                f"'{text[row]}'. Correct it, or list the column in data.{kind}s (such "
                "cells then count as missing), data.categories or data.ignore."
            )
        if kind == "number" and _counts_rows(text, is_unique):
            return "unused", "a row counter"
        return kind, f"all {kind}s"
    if is_unique:
        return "unused", "different in nearly every row"
    return "category", "named like an id" if is_id else "text"


def _are_dates(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(read.DATE)


def _counts_rows(text: pd.Series, is_unique: bool) -> bool:
    """A counter may start again, as for each batch of samples. Years in a panel start high."""
    if len(text) <= FEW_ROWS or not text.str.fullmatch(r"\d{1,15}(\.0)?").all():
        return False
    numbers = text.astype(float).to_numpy()
    is_in_order = (np.abs(np.diff(numbers)) == 1).mean() > 0.97
    is_shuffled = numbers.max() <= len(text) and len(np.unique(numbers)) == len(text)
    return bool(is_shuffled or (is_in_order and (is_unique or numbers.min() <= 1)))


def with_style(column: Column, cells: pd.Series, otherwise: str) -> Column:
    """`column`, with the way in which these cells write numbers or dates."""
    if column.kind == "number":
        return replace(column, style=read.decimal_mark(cells, otherwise), unit=read.unit_of(cells))
    if column.kind == "date":
        return replace(column, style=read.date_order(cells, otherwise))
    return column


def with_vocabulary(column: Column, training_cells: pd.Series) -> Column:
    if column.kind != "category":
        return column
    counts = read.as_categories(training_cells).value_counts().drop("", errors="ignore")
    counts = counts[counts > (len(counts) > MANY_CATEGORIES)].sort_index()
    if counts.empty:
        return replace(column, kind="unused", why="no value repeats in the training rows")
    commonest = counts.sort_values(ascending=False, kind="stable").index[:MOST_CATEGORIES]
    return replace(column, vocabulary=tuple(commonest))


def raw_values(column: Column, cells: pd.Series) -> np.ndarray:
    """What the saved model takes: numbers with NaN for none, or text with `""`."""
    if column.kind == "category":
        return column.categories[_numbered(column, cells)]
    values = (read.as_days if column.kind == "date" else read.as_numbers)(cells, column.style)
    if (too_large := values.abs() > np.finfo(np.float32).max).any():
        row = cells.index[too_large][0]
        raise InputError(f"Column '{cells.name}', row {row}: {cells[row]} is too large for float32")
    return values.to_numpy(np.float32)


def _numbered(column: Column, cells: pd.Series) -> np.ndarray:
    numbers = {read.category_key(name): at for at, name in enumerate(column.vocabulary, 1)}
    codes, spellings = pd.factorize(read.as_categories(cells))
    return np.array([numbers.get(read.category_key(name), 0) for name in spellings], int)[codes]


def as_matrix(columns: Sequence[Column], frame: pd.DataFrame) -> np.ndarray:
    matrix = np.empty((len(frame), len(columns)), np.float32)
    for at, column in enumerate(columns):
        convert = _numbered if column.kind == "category" else raw_values
        matrix[:, at] = convert(column, frame[column.name])
    return matrix
