"""The folders of runs and sweeps: their file names, their lock and their records."""

import contextlib
import csv
import json
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from stepwell import files
from stepwell.console import say, short_path
from stepwell.errors import InputError

FORMAT_VERSION = 1
OUTPUTS = Path("outputs")


class Folder:
    """What a run's folder and a sweep's have in common."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.report = self.path / "report.html"
        self._lock = filelock.FileLock(self.path / ".lock")

    def __str__(self) -> str:
        return short_path(self.path)

    @property
    def resume_command(self) -> str:
        return f"stepwell resume {shlex.quote(str(self))}"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder and be its one writer. The lock dies with the process."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            # A reader holds the lock for an instant, to see whether the run is alive.
            self._lock.acquire(timeout=1)
        except filelock.Timeout:
            raise InputError(f"Another process is training in {self}") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self}: {error.strerror}") from error
        try:
            yield
        finally:
            self._lock.release()

    def _read_record(self, path: Path) -> dict[str, Any]:
        try:
            record = json.loads(path.read_text(encoding="utf-8"))
            is_newer = record["format_version"] > FORMAT_VERSION
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{short_path(path)} was not written by stepwell") from error
        if is_newer:
            raise InputError(
                f"{self} has format version {record['format_version']}, and this stepwell reads "
                f"up to {FORMAT_VERSION}. Upgrade stepwell."
            )
        return record

    def _refuse_to_replace(self, paths: list[Path], kind: str) -> None:
        for path in paths:
            if path.exists():
                raise InputError(
                    f"{self} is not a stepwell {kind}, and a {kind} there would overwrite its "
                    f"{path.name}. Choose another hydra.{kind}.dir."
                )


class RunFolder(Folder):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.config = self.path / "config.yaml"
        self.metrics = self.path / "metrics.csv"
        self.summary = self.path / "summary.json"
        self.checkpoints = self.path / "checkpoints"
        self.predictions = self.path / "predictions.npz"
        self.log = self.path / "train.log"

    @property
    def holds_run(self) -> bool:
        return self.summary.is_file() and self.config.is_file()

    def read_metrics(self) -> list[dict[str, float]]:
        """The whole rows of `metrics.csv`, which may be growing."""
        text = self.metrics.read_text(encoding="utf-8") if self.metrics.exists() else ""
        rows = csv.DictReader(text.split("\n")[:-1])
        return [{name: float(cell) for name, cell in row.items() if cell} for row in rows]

    def refuse_to_overwrite(self, *also: str) -> None:
        """Other files may live here, such as a cluster's logs, but none that a run replaces."""
        if self.summary.exists():
            # A run that was killed as it began leaves only this.
            self.read_summary()
            return
        ours = [
            self.config,
            self.metrics,
            self.checkpoints,
            self.predictions,
            self.report,
            self.log,
        ]
        also = (*also, "curves.png", "confusion.png")
        self._refuse_to_replace([*ours, *(self.path / name for name in also)], "run")

    def read_summary(self) -> dict[str, Any]:
        summary = self._read_record(self.summary)
        if summary["status"] == "running" and not self._has_other_writer():
            summary |= {"status": "interrupted", "stop_reason": "its process died"}
        return summary

    def scored_model(self) -> Path:
        """The model that the summary's scores are of; or, in a run cut short, the best so far."""
        name = self.read_summary().get("model")
        found = [self.path / name] if name else sorted(self.path.glob("**/[bl][ea]st_model.keras"))
        if not found or not found[0].is_file() or ".." in found[0].relative_to(self.path).parts:
            raise InputError(f"{self} holds no saved model")
        return found[0]

    def write_summary(self, summary: dict[str, Any]) -> None:
        files.write_json(self.summary, {"format_version": FORMAT_VERSION} | summary)

    def _has_other_writer(self) -> bool:
        try:
            with self._lock.acquire(blocking=False):
                return False
        except filelock.Timeout:
            return True
        except OSError:
            return False


class SweepFolder(Folder):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.record = self.path / "sweep.json"
        self.leaderboard = self.path / "leaderboard.csv"
        self.best = self.path / "best.yaml"
        self.curves = self.path / "curves"
        self.configs = self.path / ".trials"

    def trial(self, number: int) -> RunFolder:
        return RunFolder(self.path / str(number))

    def refuse_to_overwrite(self) -> None:
        ours = [self.leaderboard, self.best, self.curves, self.report, self.trial(0).path]
        self._refuse_to_replace(ours, "sweep")

    def read_record(self) -> dict[str, Any]:
        return self._read_record(self.record)

    def write_record(self, record: dict[str, Any]) -> None:
        files.write_json(self.record, {"format_version": FORMAT_VERSION} | record)

    def read_leaderboard(self) -> list[dict[str, str]]:
        if not self.leaderboard.exists():
            return []
        with self.leaderboard.open(encoding="utf-8", newline="") as table:
            return list(csv.DictReader(table))


def find_folder(name: str) -> RunFolder | SweepFolder:
    """The run or sweep in the folder `name`; or for `last`, the newest under `./outputs`."""
    if name == "last" and not Path(name).exists():
        records = [
            path
            for pattern in ("*/summary.json", "*/*/summary.json", "*/sweep.json", "*/*/sweep.json")
            for path in OUTPUTS.glob(pattern)
            if not SweepFolder(path.parent.parent).record.exists()
        ]
        if not records:
            raise InputError(f"There is no run under {OUTPUTS.absolute()}")
        name = str(max(records, key=lambda path: path.stat().st_mtime).parent)
        say(f"Using   {name}", sys.stderr)
    if (sweep := SweepFolder(Path(name))).record.exists():
        return sweep
    if not (run := RunFolder(Path(name))).holds_run:
        raise InputError(f"{name} is not a run folder: it lacks config.yaml or summary.json")
    return run


def find_run(name: str) -> RunFolder:
    """As `find_folder`, but a sweep stands for its best trial."""
    folder = find_folder(name)
    if isinstance(folder, RunFolder):
        return folder
    rows = folder.read_leaderboard()
    if not rows or rows[0]["status"] != "finished":
        raise InputError(f"The sweep {folder} has no finished trial. Try: {folder.resume_command}")
    return folder.trial(int(rows[0]["trial"]))
