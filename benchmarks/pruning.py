"""What pruning saves in a search, and what it costs."""

import json
import tempfile
from pathlib import Path
from statistics import mean

from benchmarks import harness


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
    flags = harness.parser_for(__doc__).parse_args()
    with harness.scratch_folder() as scratch:
        data = harness.fashion_subset(flags.fashion, 6400, scratch, held_out=5000)
        pruning(data, scratch, flags.repeats)


if __name__ == "__main__":
    main()
