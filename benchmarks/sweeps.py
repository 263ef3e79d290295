"""Twelve trials beside a stock Keras script under Hydra's joblib launcher, its faster one."""

import sys
import tempfile
from statistics import median

from benchmarks import harness

RATES = "0.0003,0.001,0.003,0.01"


def twelve_trials(data, scratch, repeats):
    stock = [sys.executable, "-m", "benchmarks.stock_sweep", "-m", f"data={data}", f"lr={RATES}"]
    stock += ["weight_decay=0,0.01,0.1"]
    ours = [*harness.STEPWELL, "train", "-m", *harness.own_net("conv_bn", data), "train.epochs=3"]
    commands = {
        "Keras, joblib launcher": [*stock, "hydra/launcher=joblib"],
        "stepwell": [*ours, f"optimizer.lr={RATES}", "optimizer.weight_decay=0,0.01,0.1"],
    }
    costs = {who: [] for who in commands}
    for _ in range(repeats):
        for who, command in commands.items():
            folder = tempfile.mkdtemp(dir=scratch)
            costs[who].append(harness.run_process(*command, f"hydra.sweep.dir={folder}"))
    rows = [
        {"": who, "seconds": f"{median(c.seconds for c in runs):.1f}"}
        | {"MB, largest process": f"{median(c.megabytes for c in runs):.0f}"}
        for who, runs in costs.items()
    ]
    harness.print_table("Twelve trials of conv_bn, whole process", rows)


def run(flags):
    with harness.scratch_folder() as scratch:
        twelve_trials(harness.fashion_subset(flags.fashion, 6400, scratch), scratch, flags.repeats)
