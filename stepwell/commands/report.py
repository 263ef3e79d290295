"""Write report.html for a run, several runs or a sweep."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stepwell import console
from stepwell.config.recorded import changed_defaults, flat_config
from stepwell.errors import InputError
from stepwell.monitor import Monitor
from stepwell.reports import pages
from stepwell.run_folder import RunFolder, SweepFolder, find_folder, find_run


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("stepwell report", description=__doc__)
    parser.add_argument(
        "runs", metavar="RUN", nargs="+", help="a run's or sweep's folder, or `last`"
    )
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, help="pictures go beside it")
    flags = parser.parse_args(arguments)
    if flags.output and flags.output.suffix.lower() != ".html":
        raise InputError(f"-o must name an .html file, got {flags.output}")
    if len(flags.runs) > 1:
        path = flags.output or Path("outputs", "report.html")
        compare([find_run(name) for name in flags.runs], path)
    elif isinstance(folder := find_folder(flags.runs[0]), SweepFolder):
        pages.write_sweep(folder, path := flags.output or folder.report)
    else:
        report_on(folder, path := flags.output or folder.report)
    console.say(f"Wrote {console.short_path(path)}")
    return 0


def report_on(run: RunFolder, path: Path) -> None:
    config = flat_config(run)
    pages.write_run(run, config, changed_defaults(config), path)


def compare(runs: list[RunFolder], path: Path) -> None:
    summaries = {run: run.read_summary() for run in runs}
    if len(monitors := {summary["monitor"] for summary in summaries.values()}) > 1:
        raise InputError(f"These runs cannot be ranked together: they follow {sorted(monitors)}")
    if len({summary["data"]["fingerprint"] for summary in summaries.values()}) > 1:
        console.note(
            "these runs differ in their data or its split, so their scores may not compare"
        )
    monitor, configs = Monitor(monitors.pop()), {run: flat_config(run) for run in runs}

    def metrics(run: RunFolder) -> dict[str, Any]:
        return {k: v for k, v in summaries[run]["metrics"].items() if v is not None}

    runs.sort(key=lambda run: (summaries[run]["status"] != "finished", monitor.rank(metrics(run))))
    # A key that an option lacks is told by the option's name.
    keys = [
        key
        for key in dict.fromkeys(key for config in configs.values() for key in config)
        if len({repr(config[key]) for config in configs.values() if key in config}) > 1
    ]
    board = [
        {"run": str(run), "status": summaries[run]["status"]}
        | {key: configs[run].get(key) for key in keys}
        | {name: metrics(run).get(name) for name in (monitor.name, "val_loss")}
        for run in runs
    ]
    named = {str(run).removeprefix("outputs/"): run for run in runs}
    pages.write_comparison(f"{len(runs)} runs", board, keys, named, monitor.name, path)
