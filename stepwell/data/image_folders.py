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
    name: str
    """The relative path, or the group's name. Its hash decides the split."""


def find_photos(settings: ImagesData) -> tuple[list[Photo], list[str]]:
    """The photos, in a fixed order, and notes on what was passed over."""
    if settings.target or settings.group not in (None, "folder"):
        raise InputError(
            "data.target and data.group name columns, but data.path is a folder. "
            "Only data.group=folder applies to one."
        )
    root, photos, notes = Path(settings.path), [], []
    nested: list[tuple[str, ...]] = []
    split_folders = _split_folders(root)
    level = 0 if settings.class_level == "first" else -1
    for split, folder in split_folders.items():
        for path in images_below(folder):
            if folders := path.relative_to(folder).parts[:-1]:
                name = (path.parent if settings.group else path).relative_to(root).as_posix()
                photos.append(Photo(path, composed(folders[level]), split, composed(name)))
                nested += [folders] * (len(folders) > 1 and not nested)
        if loose := sum(_is_image(path.name) for path in folder.iterdir()):
            notes.append(f"{loose} image(s) in {folder} are in no class folder and are not used")
    if nested and level == 0 and not settings.group:
        notes.append(
            f"folders nest, and the class of {'/'.join(nested[0])} is '{nested[0][0]}'. "
            f"For '{nested[0][-1]}', set data.class_level=innermost."
        )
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


def images_below(folder: Path) -> list[Path]:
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
    return sorted(found, key=lambda path: composed(path.as_posix()))


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in LITTER


def _is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and not _is_litter(name)


def composed(name: str) -> str:
    # macOS stores "é" as two characters, and other systems as one.
    return unicodedata.normalize("NFC", name)


def hold_out_photos(photos: list[Photo], settings: ImagesData) -> list[Photo]:
    """Split by a hash of each relative path, so that adding files moves none."""
    if settings.folds:
        photos = [replace(p, split="train") if p.split == "val" else p for p in photos]
    shares = missing_shares({photo.split for photo in photos}, settings)
    test_end = shares.get("test", 0)
    width = (1 - test_end) / settings.folds if settings.folds else shares.get("val", 0)
    val_start = test_end + settings.fold * width
    by_class = defaultdict(set)
    for photo in photos:
        if photo.split == "train":
            by_class[photo.label].add((_position(photo.name, settings.split_seed), photo.name))
    moved = {
        name: "test" if at < test_end else "val" if 0 <= at - val_start < width else "train"
        for members in by_class.values()
        for at, name in members
    }
    for members in by_class.values():
        names = [name for _, name in sorted(members)]
        training = [name for name in names if moved[name] == "train"]
        # Every class keeps a file to train on, and then gets one to validate on.
        if not training:
            moved[names[-1]] = "train"
        elif "val" in shares and training[1:] and all(moved[name] != "val" for name in names):
            moved[training[0]] = "val"
    return [replace(p, split=moved[p.name]) if p.split == "train" else p for p in photos]


def _position(name: str, seed: int) -> float:
    return int.from_bytes(hashlib.sha256(os.fsencode(f"{seed}:{name}")).digest()[:8]) / 2**64
