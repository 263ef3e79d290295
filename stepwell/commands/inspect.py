"""Show how the data was read: classes, columns, split sizes and skipped files."""

import argparse
import contextlib
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from stepwell import console, data, files, seeding, startup
from stepwell.config.job import Composer
from stepwell.data.dataset import SPLITS, Dataset
from stepwell.engine.plan import make_plan
from stepwell.errors import InputError
from stepwell.reports.pictures import are_images, sheet
from stepwell.schema import Settings

SHEET_ROWS, VARIATIONS = 8, 7
MOST_LINES = 100


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("stepwell inspect", description=__doc__)
    parser.add_argument("overrides", metavar="OVERRIDE", nargs="*", help="as for training")
    parser.add_argument("--json", action="store_true", help="print only JSON")
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, help="a .png sheet of augmented samples"
    )
    parser.add_argument("--config-dir", action="append", default=[], help="a folder of configs")
    flags = parser.parse_intermixed_args(arguments)
    if flags.output and flags.output.suffix.lower() != ".png":
        raise InputError(f"-o must name a .png file, got {flags.output}")
    # The user's own loader may print.
    with contextlib.redirect_stdout(sys.stderr):
        settings = Composer(flags.config_dir).job(flags.overrides).settings
        dataset = make_plan(settings, data.load(settings.data)).data
    has_images = are_images(dataset.input_shape)
    if flags.output and not has_images:
        raise InputError("-o draws images, and this data has none")
    found = _describe(dataset)
    if has_images and (flags.output or (settings.augment.is_on and not flags.json)):
        path = flags.output or Path("outputs", "samples.png")
        with files.writing(path) as partial:
            _samples(dataset, settings).save(partial)
        found["samples"] = str(path)
    console.say(json.dumps(found, indent=2) if flags.json else _as_text(found, dataset))
    return 0


def _describe(dataset: Dataset) -> dict[str, Any]:
    splits = {name: dataset.splits[name] for name in SPLITS if name in dataset.splits}
    classes = dataset.classes or []
    counts = {n: np.bincount(s.y, minlength=len(classes)) for n, s in splits.items() if classes}
    gaps = np.isnan(dataset.train.sample()).sum(axis=0).tolist() if dataset.columns else []
    return {
        "task": dataset.task,
        "input_shape": dataset.input_shape,
        "splits": {name: len(split) for name, split in splits.items()},
        "classes": [
            {"class": name} | {split: int(counts[split][at]) for split in splits}
            for at, name in enumerate(classes)
        ],
        "columns": [
            {"column": column.name, "kind": column.kind, "why": column.why}
            | {"categories": len(column.vocabulary) or None}
            | {"missing": gaps[at] if column.kind in ("number", "date") else None}
            for at, column in enumerate(dataset.columns)
        ],
        "skipped": [{"skipped": name, "why": why} for name, why in dataset.skipped.items()],
        "notes": dataset.notes,
        "fingerprint": dataset.fingerprint(),
    }


def _as_text(found: dict[str, Any], dataset: Dataset) -> str:
    parts = [dataset.describe()]
    for rows in filter(None, (found[part] for part in ("classes", "columns", "skipped"))):
        more = f"\n... and {len(rows) - MOST_LINES:,} more: see --json" * (len(rows) > MOST_LINES)
        parts.append(console.table(rows[:MOST_LINES]) + more)
    parts.append("\n".join(f"Note: {note}" for note in dataset.notes))
    if "samples" in found:
        parts.append(f"Wrote {found['samples']}: each row is an image, then how training varies it")
    return "\n\n".join(filter(None, parts))


def _samples(dataset: Dataset, settings: Settings) -> Image.Image:
    rows = seeding.row_order(settings.seed, 0, len(dataset.train))[:SHEET_ROWS]
    columns = [dataset.train.x[rows]]
    if settings.augment.is_on:
        startup.load_tensorflow()
        from stepwell.engine.augmentation import Augmenter

        vary = Augmenter(settings.augment, settings.seed, dataset.train.sample())
        targets = np.zeros((len(rows), 1), np.float32)
        columns += [vary(columns[0], targets, rows + n, n)[0].numpy() for n in range(VARIATIONS)]
    return sheet(np.stack(columns, axis=1))
