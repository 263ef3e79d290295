"""The photo pipeline: augmented batches a second, the cache, and memory while streaming."""

import argparse
import time
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import harness
from stepwell import data, startup
from stepwell.config.job import Composer

SIZE, BATCH = 96, 64
CHANGES = {
    "flip": True,
    "shift": 0.1,
    "zoom": 0.1,
    "rotate": 15,
    "brightness": 0.2,
    "contrast": 0.2,
}


def batches_through_keras(images):
    import tensorflow as tf
    from keras import Sequential, layers

    moves = [layers.RandomFlip("horizontal"), layers.RandomTranslation(0.1, 0.1)]
    moves += [layers.RandomZoom(0.1), layers.RandomRotation(15 / 360)]
    vary = Sequential([*moves, layers.RandomBrightness(0.2), layers.RandomContrast(0.2)])
    rows = tf.data.Dataset.from_tensor_slices(images[:]).shuffle(len(images)).batch(BATCH)
    batches = rows.map(lambda x: vary(x, training=True), num_parallel_calls=tf.data.AUTOTUNE)
    batches = batches.prefetch(tf.data.AUTOTUNE)
    return lambda: [None for _ in batches]


def batches_through_stepwell(split, settings):
    import tensorflow as tf

    from stepwell.engine.augmentation import Augmenter
    from stepwell.engine.feeding import Streamed

    feed, vary = Streamed(split.x, BATCH), Augmenter(settings.augment, 0, split.sample())

    @tf.function(reduce_retracing=True)
    def batch(source, rows):
        return vary(feed.fetch(source, rows, slice(None)), None, rows, rows[0])[0]

    def epoch():
        feed.queue(rows := np.random.permutation(len(split)))
        for start in range(0, len(rows), BATCH):
            batch(feed.source(rows), rows[start : start + BATCH])

    return epoch


def seconds(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of class folders")
    photos = parser.parse_args().photos.resolve()
    small = ["data=images", "model=cnn", "model.width=4", f"data.image_size={SIZE}", "augment=none"]
    with harness.scratch_folder() as scratch:
        memory = {}
        for copies in (1, 10):
            folder = Path(scratch, f"copies{copies}")
            for label in photos.iterdir():
                (folder / label.name).mkdir(parents=True)
                for copy in range(copies):
                    (folder / label.name / str(copy)).symlink_to(label)
            quick = ["train.epochs=1", "train.threads=2", "train.precision=float32"]
            where = [f"data.path={folder}", "data.val_split=0", f"hydra.run.dir={folder}-run"]
            cost = harness.run_process(*harness.STEPWELL, "train", *small, *quick, *where)
            memory[f"{copies} × the photos"] = f"{cost.megabytes:.0f}"
        harness.print_table("Peak memory in MB", [memory])
        changes = [f"augment.{name}={value}" for name, value in CHANGES.items()]
        settings = Composer().job([*small, f"data.path={photos}", *changes]).settings
        loads = {
            run: f"{seconds(lambda: data.load(settings.data)):.2f}" for run in ("first", "second")
        }
        harness.print_table("Seconds to read the photos", [loads])
        startup.load_tensorflow()
        split = data.load(settings.data).train
        epochs = (batches_through_keras(split.x), batches_through_stepwell(split, settings))
        rounds = [[seconds(epoch) for epoch in epochs] for _ in range(4)][1:]
    stock, ours = (len(split) / median(times) for times in zip(*rounds, strict=True))
    rates = {
        "Keras' layers": f"{stock:.0f}",
        "stepwell": f"{ours:.0f}",
        "ratio": f"{ours / stock:.1f}",
    }
    harness.print_table(f"Augmented photos a second, at {SIZE} pixels", [rates])


if __name__ == "__main__":
    main()
