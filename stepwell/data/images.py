"""Photos as a dataset, streamed from the cache of decoded ones."""

from pathlib import Path

import numpy as np

from stepwell import console
from stepwell.data import photo_cache, targets
from stepwell.data.dataset import SPLITS, Dataset, Split
from stepwell.data.image_folders import Photo, find_photos, hold_out_photos
from stepwell.errors import InputError
from stepwell.schema.data import ImagesData

MOST_UNREADABLE = 0.1


def photos_in(settings: ImagesData) -> tuple[list[Photo], list[str]]:
    if Path(settings.path).is_dir():
        return find_photos(settings)
    from stepwell.data.image_lists import list_photos

    return list_photos(settings)


def read_images(settings: ImagesData) -> Dataset:
    source, (photos, notes) = Path(settings.path), photos_in(settings)
    # Decoding takes long, so what the names alone can show is refused first.
    _labels(photos, np.arange(len(photos)))
    pixels, faults = photo_cache.decoded(source, [photo.path for photo in photos], settings.size)
    skipped = {console.short_path(photos[row].path): why for row, why in faults.items()}
    if faults:
        listed = console.listed([f"{name} ({why})" for name, why in skipped.items()], 5)
        if len(faults) > max(1, MOST_UNREADABLE * len(photos)):
            raise InputError(f"{len(faults)} of {len(photos)} images cannot be read: {listed}")
        notes.append(f"{len(faults)} unreadable image(s) are left out: {listed}")
    readable = np.delete(np.arange(len(photos)), list(faults))
    photos = hold_out_photos([photos[row] for row in readable], settings)
    pixels = pixels.view(readable)
    copies = _copies_across_splits(photos, pixels.digests)
    if copies:
        found = {console.short_path(photos[row].path): why for row, why in copies.items()}
        listed = console.listed([f"{name} ({why})" for name, why in found.items()], 3)
        notes.append(f"{len(copies)} image(s) are in two splits and are not scored: {listed}")
        skipped |= found
    rows, labels, classes = _labels(photos, np.delete(np.arange(len(photos)), list(copies)))
    splits = {name: Split(pixels.view(rows[name]), labels[name]) for name in rows}
    return Dataset(splits, classes, notes, skipped=skipped)


def _labels(
    photos: list[Photo], kept: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], list[str]]:
    """Each split's rows and class numbers, and the class names."""
    splits = np.array([photo.split for photo in photos])[kept]
    if "train" not in splits:
        raise InputError("data.path: there are no photos to train on")
    rows = {name: kept[splits == name] for name in SPLITS if name in splits}
    labels = np.array([photo.label for photo in photos])
    return rows, *targets.as_classes({name: labels[some] for name, some in rows.items()})


def _copies_across_splits(photos: list[Photo], digests: np.ndarray) -> dict[int, str]:
    """The rows whose file stands in an earlier split as well."""
    first: dict[bytes, Photo] = {}
    copies = {}
    for row in sorted(range(len(photos)), key=lambda row: SPLITS.index(photos[row].split)):
        original = first.setdefault(digests[row], photos[row])
        if original.split != photos[row].split:
            copies[row] = f"the same as {console.short_path(original.path)}"
    return copies
