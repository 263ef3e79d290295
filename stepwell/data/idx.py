"""Folders of MNIST-format (IDX) files."""

import gzip
import re
import zlib
from pathlib import Path

import numpy as np

from stepwell.data.arrays import from_arrays
from stepwell.data.dataset import Dataset, Split
from stepwell.errors import InputError
from stepwell.schema.data import IdxData

FILE_NAME = re.compile(r"(?:[^.].*[-_])?(train|t10k|test)[-_](images|labels)[-_.]idx\d.*", re.I)
ELEMENT_TYPES = {8: ">u1", 9: ">i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def read_idx_folder(settings: IdxData) -> Dataset:
    found = _find_files(Path(settings.path))
    splits = {}
    for split in sorted({"train"} | {split for split, _ in found}, reverse=True):
        for kind in ("images", "labels"):
            if (split, kind) not in found:
                raise InputError(
                    f"data.path: {settings.path} has no {split} {kind}. It must be a folder with "
                    "files named like train-images-idx3-ubyte and train-labels-idx1-ubyte."
                )
        images = read_idx(found[split, "images"])
        images = images[..., None] if images.ndim == 3 else images
        splits[split] = Split(images, read_idx(found[split, "labels"]))
    return from_arrays(splits, settings, "classification")


def _find_files(folder: Path) -> dict[tuple[str, str], Path]:
    found: dict[tuple[str, str], Path] = {}
    for path in sorted(folder.glob("*")):
        if path.is_file() and (match := FILE_NAME.fullmatch(path.name)):
            role = (match[1].lower().replace("t10k", "test"), match[2].lower())
            first = found.setdefault(role, path)
            # A file beside its own archive is the same data.
            if path.name[: match.start(1)] != first.name[: match.start(1)]:
                raise InputError(
                    f"data.path: both {first.name} and {path.name} hold {' '.join(role)}. "
                    "Keep one data set in each folder."
                )
    return found


def read_idx(path: Path) -> np.ndarray:
    try:
        content = path.read_bytes()
        content = gzip.decompress(content) if path.suffix.lower() == ".gz" else content
        rank = content[3]
        shape = np.frombuffer(content, ">u4", count=rank, offset=4)
        dtype = np.dtype(ELEMENT_TYPES[content[2]])
        array = np.frombuffer(content, dtype, offset=4 + 4 * rank).reshape(shape)
    except (OSError, EOFError, zlib.error, LookupError, ValueError) as error:
        raise InputError(f"{path} is cut short, or is not an IDX file") from error
    return array.astype(dtype.newbyteorder("="), copy=False)
