"""Arrays, from an `.npz` file or another reader, checked and made into a dataset."""

import zipfile
from dataclasses import replace

import numpy as np

from stepwell.data import targets
from stepwell.data.dataset import SPLITS, Dataset, Split
from stepwell.data.splits import hold_out
from stepwell.errors import InputError, suggest
from stepwell.schema.data import ArraysData, Data

SPLIT_SPELLINGS = {name: name for name in SPLITS} | {"valid": "val", "validation": "val"}


def read_npz(settings: ArraysData) -> Dataset:
    splits, unused = read_splits(settings.path, needed=("train",))
    dataset = from_arrays(splits, settings, settings.task)
    notes = [f"these arrays are not used: {', '.join(unused)}"] if unused else []
    return replace(dataset, notes=dataset.notes + notes)


def read_splits(path: str, needed: tuple[str, ...]) -> tuple[dict[str, Split], list[str]]:
    """The splits in an `.npz` file, and the names of its other arrays."""
    if not zipfile.is_zipfile(path):
        raise InputError(
            f"data.path: {path} is not an .npz file. "
            "Write one with numpy.savez(path, x_train=..., y_train=...)."
        )
    try:
        with np.load(path, allow_pickle=False) as archive:
            names = _array_names(list(archive), needed)
            arrays = {name: archive[stored] for name, stored in names.items()}
            unused = [stored for stored in archive if stored not in names.values()]
    except (ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"data.path: cannot read {path}: {error}. Arrays must hold numbers or text, "
            "not Python objects: convert them with .astype(float) or .astype(str)."
        ) from error
    return {
        s: Split(arrays[f"x_{s}"], arrays[f"y_{s}"]) for s in SPLITS if f"x_{s}" in arrays
    }, unused


def _array_names(stored: list[str], needed: tuple[str, ...]) -> dict[str, str]:
    """`x_val` and its kin, each with the name that the file has it under."""
    spellings = {f"{a}_{word}": f"{a}_{s}" for a in "xy" for word, s in SPLIT_SPELLINGS.items()}
    names = {spellings[name.lower()]: name for name in stored if name.lower() in spellings}
    for split in {*needed, *(name[2:] for name in names)} or {"test"}:
        for name in (f"x_{split}", f"y_{split}"):
            if name not in names:
                unused = set(stored) - set(names.values())
                hint = suggest(name, unused, "Its other arrays")
                raise InputError(f"data.path: the file has no array '{name}'. {hint}")
    return names


def from_arrays(
    given: dict[str, Split], settings: Data, task: str, names: list[str] | None = None
) -> Dataset:
    """`names`, if given, are the names of the classes that the labels number."""
    for name, split in given.items():
        _check(name, split, given["train"])
    labels, classes, notes = targets.encode({name: s.y for name, s in given.items()}, task)
    if names and classes:
        classes = [names[int(number)] for number in classes]
    inputs = {name: split.x for name, split in given.items()}
    inputs |= _compact({name: x for name, x in inputs.items() if isinstance(x, np.ndarray)})
    splits = {name: Split(inputs[name], labels[name]) for name in given}
    splits = hold_out(splits, settings, stratify=classes is not None)
    if isinstance(x := splits["train"].x, np.ndarray):
        splits["train"] = replace(splits["train"], x=aligned(x))
    return Dataset(splits, classes, notes)


def aligned(x: np.ndarray) -> np.ndarray:
    """`x`, at a multiple of 64 bytes, where TensorFlow can use it without a copy of its own."""
    if x.ctypes.data % 64 == 0 and x.flags.c_contiguous and x.flags.writeable:
        return x
    room = np.empty(x.nbytes + 64, np.uint8)
    moved = room[-room.ctypes.data % 64 :][: x.nbytes].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


def _check(name: str, split: Split, train: Split) -> None:
    x, y = split.x, split.y
    if not x.shape or not y.shape or len(x) != len(y) or 0 in x.shape:
        raise InputError(
            f"x_{name} and y_{name} must have the same number of rows, and at least one, "
            f"but have the shapes {x.shape} and {y.shape}"
        )
    if x.dtype.kind not in "biuf":
        raise InputError(f"x_{name} must hold numbers, but its type is {x.dtype}")
    if y.dtype.kind not in "biufUS":
        raise InputError(f"y_{name} must hold numbers or text, but its type is {y.dtype}")
    if x.shape[1:] != train.x.shape[1:] or y[0].size != train.y[0].size:
        raise InputError(
            f"Rows of x_{name} and y_{name} have the shapes {x.shape[1:]} and {y.shape[1:]}, but "
            f"the training rows have {train.x.shape[1:]} and {train.y.shape[1:]}"
        )
    for letter, array in (("x", x), ("y", y)):
        if isinstance(array, np.ndarray):
            refuse_non_finite(f"{letter}_{name}", array)


def refuse_non_finite(name: str, array: np.ndarray, first_row: int = 0) -> None:
    limit = np.finfo(np.float32).max
    if array.dtype.kind == "f" and not -limit <= array.min() <= array.max() <= limit:
        row = first_row + np.argwhere(~(np.abs(array) <= limit))[0][0]
        raise InputError(
            f"{name} has a NaN or a value too large for float32, first in row {row} "
            "(counting from 0). Fill in or remove such values."
        )


def _compact(inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """All splits in one type: bytes stay bytes and ids stay exact; the rest is float32."""
    shared = np.result_type(np.bool_, *inputs.values())
    dtype: type = np.float32
    if shared in (np.uint8, np.bool_):
        dtype = np.uint8
    elif shared.kind in "iu" and all(
        -(2**31) <= x.min() <= x.max() < 2**31 for x in inputs.values()
    ):
        dtype = np.int32
    return {
        name: np.ascontiguousarray(x[:, None] if x.ndim == 1 else x, dtype)
        for name, x in inputs.items()
    }
