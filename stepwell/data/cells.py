"""Reading a column's cells as numbers, dates or categories."""

import re
import unicodedata
import warnings

import numpy as np
import pandas as pd

from stepwell.errors import InputError

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", "?")
# Among categories these may be a class.
NO_VALUE = (*MISSING, "none", "nil", "-", "--", "\u2013", "\u2014", ".", "#div/0!", "#value!")
ORNAMENTS = "[$€£¥%'\u2019 \u00a0\u202f]"
UNIT = r"[-+]?[\d.,]+ ?([^\d\s.,][^\d\s]{0,5})"
NUMBERS = {
    "point": r"[-+]?((\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)([eE][-+]?\d+)?",
    "comma": r"[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][-+]?\d+)?",
}
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
DAY_AND_MONTH = r"^(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(?:\d{4}|\d\d)\b"
DATE = (
    rf"(?i)(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?(\d{{4}}|\d\d)"
    rf"|([a-z]+, )?(\d\d?[a-z.]*[- ]{MONTH}|{MONTH} \d\d?[a-z]*),?[- ]\d{{2,4}})([ T,]+\d.*)?"
)


def as_text(cells: pd.Series) -> pd.Series:
    """A missing value is `""`, and 12.0 is `12`, as a spreadsheet shows it."""
    text = cells.astype(str).fillna("").str.strip().str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
    return text.mask(text.str.lower().isin(MISSING), "")


def values_in(cells: pd.Series) -> pd.Series:
    """The cells that could hold a number or a date, as text."""
    text = cells.astype(str).fillna("").str.strip()
    return text[~text.str.lower().isin(NO_VALUE)]


def category_key(text: str) -> str:
    """Words match in any letter case. Codes such as `Aa` or `x7Kq` do not."""
    plain = " ".join(unicodedata.normalize("NFKC", text).split())
    is_word = len(plain) > 2 or plain.lower() == "no"
    is_cased_as_a_word = plain.isupper() or plain[1:].islower() or plain.istitle() or " " in plain
    return plain.casefold() if is_word and is_cased_as_a_word else plain


def as_categories(cells: pd.Series) -> pd.Series:
    """Each category in its commonest spelling."""
    text = as_text(cells).str.normalize("NFC")
    commonest: dict[str, str] = {}
    spellings = text.value_counts().index
    return text.map({s: commonest.setdefault(category_key(s), s) for s in spellings})


def _common_unit(text: pd.Series) -> str:
    unit = re.fullmatch(UNIT, text.iloc[0]) if len(text) else None
    return unit[1] if unit and text.str.endswith(unit[1]).all() else ""


def unit_of(cells: pd.Series) -> str:
    """The unit that every value ends in, if one does. Marks of currency do not count."""
    if pd.api.types.is_numeric_dtype(cells):
        return ""
    return re.sub(ORNAMENTS, "", _common_unit(values_in(cells)))


def _bare(text: pd.Series) -> pd.Series:
    """Without marks of currency, and without a unit that every cell ends in."""
    if unit := _common_unit(text):
        text = text.str.removesuffix(unit)
    text = text.str.replace(ORNAMENTS, "", regex=True).str.replace("\u2212", "-")
    return text.str.replace(r"^\((.*)\)$", r"-\1", regex=True)


def are_numbers(text: pd.Series) -> pd.Series:
    return _bare(text).str.fullmatch("|".join(NUMBERS.values()))


def decimal_marks(text: pd.Series) -> set[str]:
    """The marks that some cell leaves no doubt about."""
    point, comma = (_bare(text).str.fullmatch(pattern) for pattern in NUMBERS.values())
    shown = {"point": (point & ~comma).any(), "comma": (comma & ~point).any()}
    return {mark for mark in shown if shown[mark]}


def decimal_mark(cells: pd.Series, otherwise: str) -> str:
    """The column's decimal mark, or `""` if it needs none. `otherwise` settles a doubt."""
    if pd.api.types.is_numeric_dtype(cells):
        return ""
    text = values_in(cells)
    marked = text[text.str.contains("[.,]")]
    marked = marked[are_numbers(marked)]
    marks = decimal_marks(marked)
    if len(marks) == 1 or marked.empty:
        return next(iter(marks), "")
    if otherwise in NUMBERS:
        return otherwise
    has_comma = marked.str.contains(",")
    if not (marks or otherwise or has_comma.any()):
        return "point"
    doubtful = marked[has_comma] if has_comma.any() else marked
    raise InputError(
        f"Column '{cells.name}', row {doubtful.index[0]}: the mark in '{doubtful.iloc[0]}' may "
        "be for decimals or thousands. Set data.decimal=comma or data.decimal=point."
    )


def as_numbers(cells: pd.Series, mark: str) -> pd.Series:
    """NaN where a cell holds no number."""
    if pd.api.types.is_numeric_dtype(cells):
        return cells.astype(float).replace([np.inf, -np.inf], np.nan)
    text = _bare(values_in(cells))
    text = text[text.str.fullmatch(NUMBERS[mark or "point"])]
    plain = text.str.replace(".", "").str.replace(",", ".") if mark == "comma" else text
    numbers = plain.str.replace(",", "").astype("float64[pyarrow]").astype(float)
    return numbers.reindex(cells.index)


def date_order(cells: pd.Series, otherwise: str) -> str:
    """Whether 01/02/2024 has the day first, or `""` if no date is written so."""
    parts = values_in(cells).drop_duplicates().str.extract(DAY_AND_MONTH).dropna()
    first, second = parts[0].astype(int), parts[2].astype(int)
    shown = [o for o, n in (("day_first", first), ("month_first", second)) if (n > 12).any()]
    if len(shown) == 1 or (first == second).all():
        return shown[0] if shown else otherwise
    if not shown and (otherwise or (parts[1] == ".").all()):
        return otherwise or "day_first"
    row = parts.index[first != second][0]
    cure = (
        "Write all its dates one way" if shown else "Set data.date_order=day_first or month_first"
    )
    raise InputError(
        f"Column '{cells.name}', row {row}: '{cells[row]}' may have the day or the month first. "
        f"{cure}."
    )


def as_days(cells: pd.Series, order: str) -> pd.Series:
    """Days since 1970, or NaN where a cell holds no date."""
    text = values_in(cells)
    dates = pd.to_datetime(text, errors="coerce", utc=True, format="ISO8601")
    others = text[dates.isna() & text.str.fullmatch(DATE)]
    # Or 2024/01/02 would be read with the day first, too.
    day_first = others.str.match(re.sub(r"\((?!\?)", "(?:", DAY_AND_MONTH)) & (order == "day_first")
    parts = [dates.dropna()]
    with warnings.catch_warnings(action="ignore"):
        for is_day_first, some in others.groupby(day_first):
            parts.append(
                pd.to_datetime(some, "coerce", bool(is_day_first), utc=True, format="mixed")
            )
    days = [(part - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1) for part in parts]
    return pd.concat(days).astype(float).reindex(cells.index)
