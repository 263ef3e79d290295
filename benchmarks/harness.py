"""What the benchmarks share: their data, timing a whole process, and printing a table."""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stepwell.data.idx import read_idx

ROOT = Path(__file__).parent.parent
STEPWELL = (sys.executable, "-m", "stepwell")
VALIDATION_ROWS = 1280


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def parser_for(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("fashion", type=Path, help="the folder of Fashion-MNIST's IDX files")
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the median of")
    return parser


def scratch_folder():
    """A folder that also holds stepwell's cache, so that the benchmark starts from nothing."""
    folder = tempfile.TemporaryDirectory()
    os.environ["STEPWELL_CACHE_DIR"] = str(Path(folder.name, "cache"))
    return folder


def fashion_subset(fashion, rows, folder, held_out=VALIDATION_ROWS):
    path = Path(folder, f"fashion-{rows}-{held_out}.npz")
    if not path.exists():
        x, y = (read_idx(next(fashion.glob(f"train-{kind}*"))) for kind in ("images", "labels"))
        x, val = x[..., None], slice(-held_out, None)
        np.savez(path, x_train=x[:rows], y_train=y[:rows], x_val=x[val], y_val=y[val])
    return path


def own_net(net, data):
    """The overrides that train one of `keras_nets` on an `.npz` file."""
    path = ROOT / "benchmarks" / "keras_nets.py"
    return ["data=arrays", f"data.path={data}", "model=custom", f"model.path={path}:{net}"]


def run_process(*command):
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), cwd=ROOT, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            output.seek(0)
            raise SystemExit(f"{command} failed:\n{output.read().decode()[-3000:]}")
    return Cost(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def column(folder, name):
    with Path(folder, "metrics.csv").open(newline="") as table:
        return [float(row[name]) for row in csv.DictReader(table)]


def print_table(title, rows):
    print(f"\n{title}\n\n| {' | '.join(rows[0])} |\n|{'---|' * len(rows[0])}")
    for row in rows:
        print(f"| {' | '.join(map(str, row.values()))} |", flush=True)
