"""Class folders of photos, decoded once into memory."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import psutil

from stepwell.data import targets
from stepwell.data.dataset import SPLITS, Dataset, Split
from stepwell.data.image_folders import find_photos, hold_out_photos
from stepwell.data.pixels import UNREADABLE, read_pixels
from stepwell.errors import InputError
from stepwell.schema.data import ImagesData

MOST_UNREADABLE = 0.1


def read_images(settings: ImagesData) -> Dataset:
    photos, notes = find_photos(Path(settings.path))
    size = (settings.image_size[0], settings.image_size[-1])
    pixels, unreadable = _decode([photo.path for photo in photos], size)
    if unreadable:
        listed = ", ".join(map(str, unreadable[:10])) + (", ..." if unreadable[10:] else "")
        if len(unreadable) > max(1, MOST_UNREADABLE * len(photos)):
            raise InputError(f"{len(unreadable)} of {len(photos)} images cannot be read: {listed}")
        notes.append(f"{len(unreadable)} unreadable image(s) are left out: {listed}")
    row_of = {photo.path: row for row, photo in enumerate(photos)}
    left_out = set(unreadable)
    photos = hold_out_photos([photo for photo in photos if photo.path not in left_out], settings)
    members = {name: [photo for photo in photos if photo.split == name] for name in SPLITS}
    labels, classes = targets.as_classes(
        {name: np.array([photo.label for photo in some]) for name, some in members.items() if some}
    )
    splits = {
        name: Split(pixels[[row_of[photo.path] for photo in members[name]]], y)
        for name, y in labels.items()
    }
    return Dataset(splits, classes, notes)


def _decode(paths: list[Path], size: tuple[int, int]) -> tuple[np.ndarray, list[Path]]:
    needed = 2 * len(paths) * size[0] * size[1] * 3
    if needed > (free := psutil.virtual_memory().available):
        raise InputError(
            f"{len(paths):,} images of {size[0]}×{size[1]} need {needed / 1e9:.1f} GB of memory, "
            f"and {free / 1e9:.1f} GB is free. Lower data.image_size."
        )
    pixels = np.empty((len(paths), *size, 3), np.uint8)

    def decode(row: int) -> Path | None:
        try:
            pixels[row] = read_pixels(paths[row], size)
        except UNREADABLE:
            return paths[row]
        return None

    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        return pixels, [path for path in pool.map(decode, range(len(paths))) if path]
