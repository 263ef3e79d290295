"""`curves/`: the trials' TensorBoard logs under names that tell their overrides, with HParams."""

import contextlib
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from stepwell import files
from stepwell.run_folder import SweepFolder
from stepwell.sweeps.trials import Trial

LONGEST_NAME = 50


def link(folder: SweepFolder, trial: Trial, logs_dir: str) -> None:
    place = _place(folder, trial)
    place.mkdir(parents=True, exist_ok=True)
    for run in ("train", "validation", "metrics"):
        # Relative, so that the sweep can move. Some file systems have no links.
        with contextlib.suppress(OSError):
            (place / run).symlink_to(Path("..", "..", str(trial.number), logs_dir, run))


def _place(folder: SweepFolder, trial: Trial) -> Path:
    earlier = next(folder.curves.glob(f"{trial.number} *"), None)
    parts = [f"{key}={value[-LONGEST_NAME:]}" for key, value in trial.swept.items()]
    name = re.sub(r"[^\w=.,+% -]", "_", " ".join(parts)).encode()[:230].decode(errors="ignore")
    return earlier or folder.curves / f"{trial.number} {name or 'trial'}"


def write_hparams(
    folder: SweepFolder, trials: Sequence[Trial], summaries: Mapping[int, dict[str, Any]]
) -> None:
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.plugins.hparams import summary_v2 as hparams

    keys = dict.fromkeys(key for trial in trials for key in trial.swept)
    columns = {key: _column([trial.swept.get(key, "") for trial in trials]) for key in keys}
    columns["status"] = [summaries[trial.number]["status"] for trial in trials]
    tags: dict[str, None] = {}
    for at, trial in enumerate(trials):
        summary = summaries[trial.number]
        values = {key: column[at] for key, column in columns.items() if column[at] != ""}
        scores = {
            f"score/{name}": value
            for name, value in summary.get("metrics", {}).items()
            if value is not None and not name.startswith("test_")
        }
        if scores:
            tags |= dict.fromkeys(scores)
            session = hparams.hparams_pb(values, str(trial.number))
            points = [Summary.Value(tag=tag, simple_value=value) for tag, value in scores.items()]
            _write_events(_place(folder, trial), session, Summary(value=points))
    described = [
        hparams.HParam(key, hparams.Discrete(set(column) - {""})) for key, column in columns.items()
    ]
    _write_events(folder.curves, hparams.hparams_config_pb(described, map(hparams.Metric, tags)))


def _column(values: list[str]) -> list[Any]:
    """HParams takes one type for each key."""
    try:
        return [value and float(value) for value in values]
    except ValueError:
        return values


def _write_events(place: Path, *summaries: Any) -> None:
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    with (
        files.replacing(place / "events.out.tfevents.hparams") as partial,
        partial.open("wb") as out,
    ):
        for summary in summaries:
            event = Event(wall_time=time.time())
            event.summary.MergeFromString(summary.SerializeToString())
            RecordWriter(out).write(event.SerializeToString())
