"""Checkpoints: a nested state of plain values and arrays, in one `.npz` file with no pickle."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from stepwell import console, files
from stepwell.errors import InputError

KEEP = 2
ARRAY = "__array__"


def encode(state: Any) -> dict[str, Any]:
    """The file's entries. Raises TypeError for a value that is neither plain nor an array."""
    arrays: dict[str, Any] = {}
    names: dict[int, str] = {}

    def set_aside(value: Any) -> dict[str, str]:
        if not hasattr(value, "__array__") or np.asarray(value).dtype.hasobject:
            raise TypeError(f"a {type(value).__name__} is neither a plain value nor an array")
        # The last weights are often the best, too. They are stored once.
        name = names.setdefault(id(value), str(len(names)))
        arrays[name] = np.asarray(value)
        return {ARRAY: name}

    text = json.dumps(state, default=set_aside)
    return arrays | {"state": np.frombuffer(text.encode(), np.uint8)}


def save(folder: Path, state: dict[str, Any]) -> None:
    earlier = _newest_first(folder)
    number = int(earlier[0].stem) + 1 if earlier else 1
    with files.replacing(folder / f"{number:08d}.npz") as partial:
        np.savez(partial, **encode(state))
    for old in earlier[KEEP - 1 :]:
        old.unlink()


def load_newest(folder: Path) -> dict[str, Any] | None:
    """The newest state that is whole, or None if none was ever saved."""
    damaged: list[Path] = []
    for path in _newest_first(folder):
        try:
            state = _load(path)
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError, OSError, RuntimeError):
            damaged.append(path)
            continue
        for bad in damaged:
            console.note(f"checkpoint {bad.name} is damaged. Using the one before, {path.name}.")
            # Or the next save would count it as the spare, and delete the good one.
            bad.replace(folder / "damaged")
        return state
    if damaged:
        raise InputError(
            f"Every checkpoint in {console.short_path(folder)} is damaged. The saved models are "
            "untouched. To train this run again from the start, delete that folder."
        )
    return None


def _load(path: Path) -> dict[str, Any]:
    # The zip format's checksums catch damage as each entry is read.
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return json.loads(
            arrays["state"].tobytes(),
            object_hook=lambda node: arrays[node[ARRAY]][()] if ARRAY in node else node,
        )


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"{'[0-9]' * 8}.npz"), reverse=True)
