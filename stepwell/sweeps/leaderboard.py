"""Ranking a sweep's trials by their validation scores."""

import math
import shlex
from pathlib import Path
from typing import Any

from stepwell import console, files
from stepwell.monitor import Monitor
from stepwell.sweeps.trials import Trial


def publish(folder: Path, trials: list[Trial], summaries: list[dict[str, Any]]) -> None:
    """Write and print the leaderboard, and write `best.yaml`."""
    monitor = Monitor(next((s["monitor"] for s in summaries if s.get("monitor")), "val_loss"))
    keys = list(dict.fromkeys(key for trial in trials for key in trial.swept))

    def scores(trial: Trial) -> dict[str, float]:
        metrics = summaries[trial.number].get("metrics", {})
        return {name: value for name, value in metrics.items() if value is not None}

    def is_finished(trial: Trial) -> bool:
        return summaries[trial.number]["status"] == "finished"

    ranked = sorted(trials, key=lambda trial: (not is_finished(trial), monitor.rank(scores(trial))))
    rows = [
        {"trial": trial.number, "status": summaries[trial.number]["status"]}
        | {key: trial.swept.get(key) for key in keys}
        | {name: scores(trial).get(name) for name in (monitor.name, "val_loss")}
        for trial in ranked
    ]
    files.write_text(folder / "leaderboard.csv", files.csv_text(rows))
    console.say("\n" + console.table(rows) + "\n")
    shown = console.short_path(folder)
    if is_finished(ranked[0]) and monitor.cost(scores(ranked[0])) < math.inf:
        files.write_text(
            folder / "best.yaml", ranked[0].job.folder.config.read_text(encoding="utf-8")
        )
        console.say(f"Best    trial {ranked[0].number}: {ranked[0]}")
        console.say(f"Retrain stepwell train {shlex.quote(f'experiment={shown}/best.yaml')}")
    console.say(f"Sweep   {shown}")
    console.say(f"Curves  tensorboard --logdir {shlex.quote(shown)}")
