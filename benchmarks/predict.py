"""`stepwell predict` on 10,000 photos, beside Keras' own reader and `model.predict`."""

import itertools
import sys
from pathlib import Path
from statistics import median

from benchmarks import harness

STOCK = """
import sys, keras
model = keras.saving.load_model(sys.argv[1])
photos = keras.utils.image_dataset_from_directory(
    sys.argv[2], labels=None, image_size=model.input.shape[1:3], shuffle=False
)
model.predict(photos, verbose=0)
"""
MODELS = {
    "cnn, 64 pixels": ["model=cnn", "data.image_size=64"],
    "ResNet-18, 96 pixels": ["data.image_size=96"],
}


def linked(photos, count, folder):
    folder.mkdir()
    for number, photo in zip(range(count), itertools.cycle(sorted(photos.rglob("*.jpg")))):
        (folder / f"{number}.jpg").symlink_to(photo)
    return folder


def add_flags(parser):
    parser.add_argument("--photos", type=Path, help="a folder of class folders of JPEG files")


def run(flags):
    rows = []
    with harness.scratch_folder() as scratch:
        few, many = (
            linked(flags.photos.resolve(), n, Path(scratch, str(n))) for n in (1000, 10_000)
        )
        for name, overrides in MODELS.items():
            folder = Path(scratch, f"run{len(rows)}")
            settings = ["data=images", f"data.path={flags.photos.resolve()}", "train.epochs=1"]
            harness.run_process(
                *harness.STEPWELL, "train", *settings, *overrides, f"hydra.run.dir={folder}"
            )
            stock = (sys.executable, "-c", STOCK, folder / "saved_models/best_model.keras")
            ours = (*harness.STEPWELL, "predict", folder)
            rounds = [
                [harness.run_process(*who, many) for who in (stock, ours)]
                for _ in range(flags.repeats)
            ]
            theirs, own = (median(c.seconds for c in costs) for costs in zip(*rounds, strict=True))
            rows.append(
                {"model": name, "Keras, s": f"{theirs:.1f}", "stepwell, s": f"{own:.1f}"}
                | {"ratio": f"{theirs / own:.2f}", "Keras, MB": f"{rounds[0][0].megabytes:.0f}"}
                | {"stepwell, MB": f"{rounds[0][1].megabytes:.0f}"}
                | {"for 1,000 photos": f"{harness.run_process(*ours, few).megabytes:.0f}"}
            )
    harness.print_table("Predicting 10,000 photos, whole process", rows)
