"""Decoded photos on disk, shared by every run that reads the same source at the same size."""

import contextlib
import hashlib
import io
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import PIL

from stepwell import console, files
from stepwell.data.parallel import in_threads
from stepwell.data.pixels import UNREADABLE, read_pixels, why_unreadable
from stepwell.data.stored import StoredRows
from stepwell.errors import InputError

# Raise this when `read_pixels` changes.
READER_VERSION = 1


def decoded(
    source: Path, paths: list[Path], size: tuple[int, int]
) -> tuple[StoredRows, dict[int, str]]:
    """A row for each path, and for the rows that could not be read, why."""
    key = _digest([str(source.resolve()), size, READER_VERSION, PIL.__version__])
    folder = files.cache_folder() / "photos" / key
    stamps = [_stamp(path) for path in paths]
    pixels = folder / f"{_digest(stamps)}.rgb"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / ".lock"):
            if not (found := _open(pixels, size)):
                _write(pixels, paths, stamps, size)
                found = _open(pixels, size)
    except OSError as error:
        raise InputError(
            f"Cannot keep the decoded photos in {folder}: {error.strerror}. "
            "Set STEPWELL_CACHE_DIR to another folder."
        ) from error
    assert found
    rows, entries = found
    return rows, {row: entry["fault"] for row, entry in enumerate(entries) if entry["fault"]}


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def _stamp(path: Path) -> str:
    """The change time catches a file that was replaced by one of the same size and date."""
    with contextlib.suppress(OSError, ValueError):
        status = path.stat()
        return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return str(path)


def _open(pixels: Path, size: tuple[int, int]) -> tuple[StoredRows, list[dict[str, str]]] | None:
    with contextlib.suppress(OSError, ValueError):
        entries = json.loads(pixels.with_suffix(".json").read_text())
        digests = np.array([entry["digest"] for entry in entries], "S")
        rows = StoredRows(pixels.open("rb", buffering=0), (*size, 3), np.dtype(np.uint8), digests)
        if pixels.stat().st_size == len(rows) * rows.row_bytes:
            return rows, entries
    return None


def _write(pixels: Path, paths: list[Path], stamps: list[str], size: tuple[int, int]) -> None:
    folder = pixels.parent
    files.remove_partial_files(folder)
    needed = len(paths) * size[0] * size[1] * 3
    if needed > shutil.disk_usage(folder).free:
        raise OSError(None, f"they need {needed / 1e9:.1f} GB")
    outdated = [path for path in folder.glob("*.rgb") if path != pixels]
    earlier = next(filter(None, (_open(path, size) for path in outdated)), None)
    entries = []
    with files.replacing(pixels) as partial, partial.open("wb") as out:
        rows = _rows(paths, stamps, size, earlier)
        for row, entry in console.tracked(rows, len(paths), "Decoding photos"):
            out.write(row.tobytes())
            entries.append(entry)
    files.write_text(pixels.with_suffix(".json"), json.dumps(entries))
    for path in outdated:
        # A run that still reads it keeps it open.
        with contextlib.suppress(OSError):
            path.unlink()
            path.with_suffix(".json").unlink()


def _rows(
    paths: list[Path],
    stamps: list[str],
    size: tuple[int, int],
    earlier: tuple[StoredRows, list[dict[str, str]]] | None,
) -> Iterator[tuple[np.ndarray, dict[str, str]]]:
    """Only the files that are new or have changed are decoded."""
    known = {entry["stamp"]: row for row, entry in enumerate(earlier[1])} if earlier else {}

    def read(path: Path, stamp: str) -> tuple[np.ndarray, dict[str, str]]:
        if earlier and (row := known.get(stamp)) is not None:
            return earlier[0][row : row + 1], earlier[1][row]
        entry = {"stamp": stamp, "digest": "", "fault": ""}
        try:
            content = path.read_bytes()
            digest = hashlib.sha256(content).hexdigest()[:32]
            return read_pixels(io.BytesIO(content), size), entry | {"digest": digest}
        except UNREADABLE as error:
            return np.zeros((*size, 3), np.uint8), entry | {"fault": why_unreadable(error)}

    return in_threads(read, paths, stamps)
