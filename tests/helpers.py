"""Reading a run as a user would, and making small inputs."""

import csv
import json
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from PIL import Image

from stepwell import data
from stepwell.config.job import Composer

ROOT = Path(__file__).parent.parent
NETS = Path(__file__).with_name("nets.py")
CALLBACKS = Path(__file__).with_name("user_callbacks.py")
COMMAND = (sys.executable, "-m", "stepwell")
DIGITS_STEPS = 13


@dataclass
class Outcome:
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err


@dataclass
class Run:
    folder: Path
    text: str = ""

    def __str__(self):
        return str(self.folder)

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())

    @property
    def config(self):
        return yaml.safe_load((self.folder / "config.yaml").read_text())

    @property
    def classes(self):
        return json.loads((self.folder / "saved_models/classes.json").read_text())

    def column(self, name):
        return [float(row[name]) for row in read_csv(self.folder / "metrics.csv")]

    def model(self, which="best"):
        import keras

        return keras.saving.load_model(self.folder / f"saved_models/{which}_model.keras")

    def weights(self, which="last"):
        return np.concatenate([np.ravel(w) for w in self.model(which).get_weights()])

    def scalars(self, tag, run="metrics"):
        """The steps and values that TensorBoard's own reader finds."""
        from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

        events = EventAccumulator(str(self.folder / "logs" / run), {"scalars": 0}).Reload()
        points = events.Scalars(tag)
        return [point.step for point in points], np.array([point.value for point in points])


def assert_same_result(run, other):
    for which in ("last", "best"):
        np.testing.assert_array_equal(run.weights(which), other.weights(which))
    tables = [read_csv(some.folder / "metrics.csv") for some in (run, other)]
    assert [[row | {"seconds": 0} for row in table] for table in tables] == 2 * [
        [row | {"seconds": 0} for row in tables[0]]
    ]
    assert run.summary["metrics"] == other.summary["metrics"]
    for tag in ("learning_rate", "learning_rate_by_step"):
        np.testing.assert_array_equal(run.scalars(tag), other.scalars(tag))


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8-sig") as table:
        return list(csv.DictReader(table))


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(textwrap.dedent(text), encoding="utf-8")
    return path


def own(name):
    return "model=custom", f"model.path={NETS}:{name}"


def callback(name, **arguments):
    key = f"+callbacks.{name.lower()}"
    return f"{key}._target_={CALLBACKS}:{name}", *(f"{key}.{k}={v}" for k, v in arguments.items())


def arrays(**named):
    np.savez("data.npz", **named)
    return "data=arrays", "data.path=data.npz"


def blobs(rows=200, classes=3, seed=0):
    """Well separated classes, far from zero mean and unit variance."""
    y = np.arange(rows) % classes
    noise = np.random.default_rng(seed).normal(size=(rows, classes))
    return (500 + 20 * noise + 100 * np.eye(classes)[y]).astype(np.float32), y


def ids(rows=256, count=50):
    x = np.random.default_rng(0).integers(0, count, (rows, 4)).astype(np.int32)
    return arrays(x_train=x, y_train=x[:, 0] % 2)


COLOURS = {"blue": (30, 30, 200), "green": (30, 200, 30), "red": (200, 30, 30)}


def photos(root, each=12, classes=tuple(COLOURS), suffix=".png", first=0):
    """A folder for each colour, of noisy pictures in that colour."""
    random = np.random.default_rng(list(str(root).encode()))
    for name in classes:
        Path(root, name).mkdir(parents=True, exist_ok=True)
        for number in range(first, first + each):
            pixels = random.normal(COLOURS[name], 25, (20, 24, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(Path(root, name, f"{number}{suffix}"))
    return "data=images", f"data.path={root}", "data.image_size=16", "model=cnn"


def shop(rows=240, seed=0):
    """A table whose `sold` follows from a number, a category and a date."""
    random = np.random.default_rng(seed)
    days = random.integers(19_000, 19_700, rows)
    frame = pd.DataFrame(
        {
            "row": np.arange(rows) + 1,
            "code": [f"c{n:x}" for n in random.permutation(10**5)[:rows]],
            "price (€/kg)": random.uniform(1, 2000, rows).round(2),
            "town": random.choice(["Köln", "Málaga", "Oslo"], rows),
            "day": pd.to_datetime(days, unit="D").strftime("%Y-%m-%d"),
        }
    )
    sold = 9000 - frame["price (€/kg)"] + 1000 * (frame.town == "Oslo") + (days - 19_000)
    frame.loc[::17, "price (€/kg)"] = np.nan
    return frame.assign(sold=sold.round(1))


def table(frame, target="sold"):
    frame.to_csv("table.csv", index=False)
    return "data=table", "data.path=table.csv", f"data.target={target}"


def load(*overrides):
    return data.load(Composer().job(overrides).settings.data)


def python(code, *arguments):
    """Run `code` in a new process, and return what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
