"""Ranking a sweep's trials by their validation scores."""

import math
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from stepwell import console, files
from stepwell.monitor import Monitor
from stepwell.run_folder import SweepFolder
from stepwell.sweeps.trials import REPEAT_KEYS, Trial

# Best first. A row has the last of these that any of its trials has.
STATUSES = ("finished", "pruned", "running", "interrupted", "waiting", "failed")
ENDED = ("finished", "pruned", "failed")


@dataclass(frozen=True)
class Row:
    """The trials that differ only in seed or fold, best first."""

    trials: list[Trial]
    status: str
    has_ended: bool
    scores: dict[str, list[float]]

    @property
    def best(self) -> Trial:
        return self.trials[0]

    @property
    def means(self) -> dict[str, float]:
        return {name: fmean(values) for name, values in self.scores.items()}


def rank(
    trials: Sequence[Trial], summaries: Mapping[int, dict[str, Any]], by: Monitor
) -> list[Row]:
    def scores(trial: Trial) -> dict[str, float]:
        metrics = summaries[trial.number].get("metrics", {})
        return {
            name: metrics[name] for name in (by.name, "val_loss") if metrics.get(name) is not None
        }

    groups = defaultdict(list)
    for trial in sorted(trials, key=lambda trial: (by.rank(scores(trial)), trial.number)):
        groups[repr(trial.setting)].append(trial)
    rows = []
    for members in groups.values():
        statuses = [summaries[trial.number]["status"] for trial in members]
        found = [scores(trial) for trial in members]
        columns = {name: [some[name] for some in found if name in some] for name in found[0]}
        has_ended = all(status in ENDED for status in statuses)
        rows.append(Row(members, max(statuses, key=STATUSES.index), has_ended, columns))
    return sorted(rows, key=lambda row: (STATUSES.index(row.status), by.rank(row.means)))


def as_table(rows: Sequence[Row], monitor: Monitor) -> list[dict[str, Any]]:
    in_order = sorted((trial for row in rows for trial in row.trials), key=lambda t: t.number)
    keys = dict.fromkeys(key for trial in in_order for key in trial.swept)
    has_repeats = any(len(row.trials) > 1 for row in rows)
    table = []
    for row in rows:
        line: dict[str, Any] = {"trial": row.best.number, "status": row.status}
        for key in keys:
            some = [t for t in in_order if t in row.trials] if key in REPEAT_KEYS else [row.best]
            line[key] = " ".join(dict.fromkeys(t.swept.get(key, "") for t in some))
        line[monitor.name] = row.means.get(monitor.name)
        if has_repeats:
            values = row.scores.get(monitor.name, [])
            line[f"{monitor.name}_std"] = stdev(values) if len(values) > 1 else None
            line["trials"] = " ".join(map(str, sorted(trial.number for trial in row.trials)))
        table.append(line | {"val_loss": row.means.get("val_loss")})
    return table


def winner(rows: Sequence[Row], monitor: Monitor) -> Trial | None:
    has_one = rows and rows[0].status == "finished" and monitor.cost(rows[0].means) < math.inf
    return rows[0].best if has_one else None


def write(folder: SweepFolder, rows: Sequence[Row], monitor: Monitor) -> None:
    files.write_text(folder.leaderboard, files.csv_text(as_table(rows, monitor)))
    if best := winner(rows, monitor):
        config = folder.trial(best.number).config
        files.write_text(folder.best, config.read_text(encoding="utf-8"))


def show(folder: SweepFolder, rows: Sequence[Row], monitor: Monitor) -> None:
    table = as_table(rows, monitor)
    more = f"\n... and {len(table) - 30} more in leaderboard.csv" * (len(table) > 30)
    console.say(f"\n{console.table(table[:30])}{more}\n")
    if best := winner(rows, monitor):
        console.say(f"Best    trial {best.number}: {best}")
        console.say(f"Retrain stepwell train {shlex.quote(f'experiment={folder}/best.yaml')}")
    console.say(f"Sweep   {folder}")
    console.say(f"Curves  tensorboard --logdir {shlex.quote(console.short_path(folder.curves))}")
