"""Whole processes beside a stock Keras script: the default run, and Fashion-MNIST to 91%."""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks import harness

DIGITS = """
import sys, keras
from sklearn.datasets import load_digits
from stepwell.models import cnn

digits = load_digits()
model = cnn((8, 8, 1), 10, width=32, convs=1, hidden=128, dropout=0.25, stages=None)
rate = keras.optimizers.schedules.CosineDecay(1e-3, 390)
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(keras.optimizers.AdamW(rate), loss, metrics=["accuracy"])
saving = keras.callbacks.ModelCheckpoint(f"{sys.argv[1]}/model.keras", save_best_only=True)
callbacks = [saving, keras.callbacks.TensorBoard(sys.argv[1])]
model.fit(digits.images[..., None] / 16, digits.target, 128, 30, 0, callbacks, validation_split=0.1)
"""
# It stops as soon as the test split says 91%, which favours it.
FASHION = """
import sys, pathlib, keras
from benchmarks.keras_nets import cnn
from stepwell.data.idx import read_idx

x, y, test_x, test_y = (
    read_idx(next(pathlib.Path(sys.argv[2]).glob(f"{split}-{kind}*")))
    for split in ("train", "t10k")
    for kind in ("images", "labels")
)
model = cnn((28, 28, 1), 10)
model.compile("adamw", keras.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"])
enough = lambda _, logs: setattr(model, "stop_training", logs["val_accuracy"] >= 0.91)
saving = keras.callbacks.ModelCheckpoint(f"{sys.argv[1]}/model.keras", save_best_only=True)
callbacks = [saving, keras.callbacks.LambdaCallback(on_epoch_end=enough)]
model.fit(x[..., None], y, 128, 20, 0, callbacks, validation_data=(test_x[..., None], test_y))
"""


def add_flags(parser):
    parser.add_argument("--experiments", nargs="*", default=["fashion_fast", "fashion_best"])


def run(flags):
    ours = [*harness.STEPWELL, "train", "hydra.run.dir={}"]
    commands = {
        "digits, stock Keras": [sys.executable, "-c", DIGITS, "{}"],
        "digits, stepwell": ours,
    }
    if flags.experiments:
        commands["91%, stock Keras"] = [sys.executable, "-c", FASHION, "{}", str(flags.fashion)]
    for name in flags.experiments:
        commands[name] = [*ours, f"experiment={name}", "data=idx", f"data.path={flags.fashion}"]
    runs = {name: [] for name in commands}
    with harness.scratch_folder() as scratch:
        for _ in range(flags.repeats):
            for name, command in commands.items():
                folder = tempfile.mkdtemp(dir=scratch)
                cost = harness.run_process(*(word.replace("{}", folder) for word in command))
                summary = Path(folder, "summary.json")
                scores = json.loads(summary.read_text())["metrics"] if summary.exists() else {}
                runs[name].append((*cost, scores.get("test_accuracy", float("nan"))))
                print(name, runs[name][-1], scores, file=sys.stderr)
    styles = {"seconds": ".1f", "MB": ".0f", "test accuracy": ".4f"}
    rows = [
        {"run": name}
        | {
            k: f"{median(v):{styles[k]}}"
            for k, v in zip(styles, zip(*some, strict=True), strict=True)
        }
        for name, some in runs.items()
    ]
    harness.print_table("Whole process", rows)
