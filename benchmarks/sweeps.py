"""Twelve trials beside a stock Keras script under Hydra's launchers; and what pruning saves."""

import json
import sys
import tempfile
from pathlib import Path
from statistics import mean, median

from benchmarks import harness

RATES = "0.0003,0.001,0.003,0.01"


def twelve_trials(data, scratch, repeats):
    stock = [sys.executable, "-m", "benchmarks.stock_sweep", "-m", f"data={data}", f"lr={RATES}"]
    stock += ["weight_decay=0,0.01,0.1"]
    ours = [*harness.STEPWELL, "train", "-m", *harness.own_net("conv_bn", data), "train.epochs=3"]
    commands = {
        "Keras, basic launcher": stock,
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


def pruning(data, scratch, seeds):
    search = [
        "data=arrays",
        f"data.path={data}",
        "train.epochs=15",
        "search=tpe",
        "search.trials=30",
    ]
    search += ["optimizer=adamw,sgd", "optimizer.momentum=0.9", "scheduler=cosine,exponential,step"]
    search += ["optimizer.lr=tag(log,interval(1e-5,1e-1))", "scheduler.warmup=0,20%"]
    search += ["model.dropout=interval(0,0.6)"]
    rows = []
    for prune in ("false", "true"):
        best, epochs = [], []
        for seed in range(seeds):
            folder = Path(tempfile.mkdtemp(dir=scratch))
            own = [f"search.prune={prune}", f"search.seed={seed}", f"hydra.sweep.dir={folder}"]
            harness.run_process(*harness.STEPWELL, "train", "-m", *search, *own)
            trials = [json.loads(path.read_text()) for path in folder.glob("*/summary.json")]
            best.append(
                max(t["metrics"]["val_accuracy"] for t in trials if t["status"] == "finished")
            )
            epochs.append(sum(trial["epochs"] for trial in trials))
        rows.append(
            {
                "pruning": prune,
                "best val_accuracy": f"{mean(best):.4f}",
                "epochs": round(mean(epochs)),
            }
        )
    harness.print_table(f"A search of 30 trials, mean of {seeds} seeds", rows)


def main():
    parser = harness.parser_for(__doc__)
    parser.add_argument("--only", choices=("grid", "pruning"))
    flags = parser.parse_args()
    with harness.scratch_folder() as scratch:
        if flags.only != "pruning":
            twelve_trials(
                harness.fashion_subset(flags.fashion, 6400, scratch), scratch, flags.repeats
            )
        if flags.only != "grid":
            data = harness.fashion_subset(flags.fashion, 6400, scratch, held_out=5000)
            pruning(data, scratch, flags.repeats)


if __name__ == "__main__":
    main()
