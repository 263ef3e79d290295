"""Finding the photos in class folders, and deciding which split each belongs to."""

import hashlib
import os
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from stepwell.data.arrays import SPLIT_SPELLINGS
from stepwell.data.pixels import SUFFIXES
from stepwell.data.splits import missing_shares
from stepwell.errors import InputError
from stepwell.schema.data import ImagesData

LITTER = ("__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information")


@dataclass(frozen=True)
class Photo:
    path: Path
    label: str
    split: str


def find_photos(root: Path) -> tuple[list[Photo], list[str]]:
    """The photos, in a fixed order, and notes on what was passed over."""
    if not root.is_dir():
        raise InputError(f"data.path must be a folder of class folders, but {root} is a file")
    photos, notes = [], []
    split_folders = _split_folders(root)
    for split, folder in split_folders.items():
        for path in _images_below(folder):
            parts = path.relative_to(folder).parts
            if len(parts) > 1:
                photos.append(Photo(path, _composed(parts[0]), split))
        if loose := sum(_is_image(path.name) for path in folder.iterdir()):
            notes.append(f"{loose} image(s) in {folder} are in no class folder and are not used")
    if root not in split_folders.values():
        others = [p.name for p in _subfolders(root) if p not in split_folders.values()]
        notes += [f"these folders are not splits and are not used: {', '.join(others)}"] * bool(
            others
        )
    if not any(photo.split == "train" for photo in photos):
        raise InputError(
            f"data.path: {split_folders['train']} has no class folders with images in them. "
            f"Expected files like cats/1.jpg, ending in {', '.join(SUFFIXES)}."
        )
    return photos, notes


def _split_folders(root: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for folder in _subfolders(root):
        split = SPLIT_SPELLINGS.get(folder.name.lower())
        if split and found.setdefault(split, folder) != folder:
            raise InputError(
                f"data.path: both {found[split].name}/ and {folder.name}/ are the {split} split"
            )
    # `train` is also a vehicle: alone, with no folders inside it, it is a class.
    if len(found) < 2 and not any(_subfolders(folder) for folder in found.values()):
        return {"train": root}
    if "train" not in found:
        names = ", ".join(folder.name for folder in found.values())
        raise InputError(f"data.path: {root} has the split folder(s) {names}, but none named train")
    return found


def _subfolders(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_dir() and not _is_litter(p.name))


def _images_below(folder: Path) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent).resolve()
        # A link back to a folder above would never end.
        folders[:] = [
            name
            for name in folders
            if not _is_litter(name) and not here.is_relative_to(Path(parent, name).resolve())
        ]
        found += [Path(parent, name) for name in names if _is_image(name)]
    return sorted(found, key=lambda path: _composed(path.as_posix()))


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in LITTER


def _is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and not _is_litter(name)


def _composed(name: str) -> str:
    # macOS stores "é" as two characters, and other systems as one.
    return unicodedata.normalize("NFC", name)


def hold_out_photos(photos: list[Photo], settings: ImagesData) -> list[Photo]:
    """Split by a hash of each relative path, so that adding files moves none."""
    shares = missing_shares([photo.split for photo in photos], settings)
    test_end = shares.get("test", 0)
    val_end = test_end + shares.get("val", 0)
    by_class = defaultdict(list)
    for photo in photos:
        if photo.split == "train":
            by_class[photo.label].append((_position(photo.path, settings), photo.path))
    moved: dict[Path, str] = {}
    for members in by_class.values():
        members.sort()
        splits = [
            "test" if at < test_end else "val" if at < val_end else "train" for at, _ in members
        ]
        # Every class keeps a file to train on, and then gets one to validate on.
        splits[-1] = "train"
        if "val" in shares and "val" not in splits and splits.count("train") > 1:
            splits[splits.index("train")] = "val"
        moved |= {path: split for (_, path), split in zip(members, splits, strict=True)}
    return [replace(photo, split=moved.get(photo.path, photo.split)) for photo in photos]


def _position(path: Path, settings: ImagesData) -> float:
    name = _composed(path.relative_to(settings.path).as_posix())
    digest = hashlib.sha256(os.fsencode(f"{settings.split_seed}:{name}")).digest()
    return int.from_bytes(digest[:8]) / 2**64
