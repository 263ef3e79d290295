"""The precision and threads that `auto` picks, against each fixed choice."""

import itertools
from pathlib import Path
from statistics import median

import joblib
import yaml

from benchmarks import epochs, harness
from benchmarks.peers import HAS_BFLOAT16


def compare(work, data, scratch, repeats):
    folder = epochs.run_once("stepwell", work, data, scratch)["folder"]
    train = yaml.safe_load(Path(folder, "config.yaml").read_text())["train"]
    precisions = ["float32", "bfloat16"] if HAS_BFLOAT16 else ["float32"]
    counts = {1, joblib.cpu_count(), train["threads"]}
    runs = {choice: [] for choice in itertools.product(precisions, counts)}
    for _, (precision, threads) in itertools.product(range(repeats), runs):
        fixed = [f"train.precision={precision}", f"train.threads={threads}"]
        found = epochs.run_once("stepwell", work, data, scratch, fixed)
        runs[precision, threads].append(found["epoch"])
    seconds = {choice: median(some) for choice, some in runs.items()}
    picked, best = (train["precision"], train["threads"]), min(seconds, key=seconds.get)
    return {
        "auto": "{}, {}".format(*picked),
        "best fixed": "{}, {}".format(*best),
        "behind by": f"{seconds[picked] / seconds[best] - 1:.0%}",
    }


def run(flags):
    rows = []
    with harness.scratch_folder() as scratch:
        for name in flags.nets:
            work = epochs.WORK[name]
            data = epochs.data_for(work, flags.fashion, scratch)
            rows.append({"net": name} | compare(work, data, scratch, flags.repeats))
    harness.print_table("Precision and threads, by seconds per epoch", rows)
