"""A run's folder: its file names, its lock and its summary."""

import contextlib
import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from stepwell import files
from stepwell.console import short_path
from stepwell.errors import InputError

FORMAT_VERSION = 1
OUTPUTS = Path("outputs")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.config = self.path / "config.yaml"
        self.metrics = self.path / "metrics.csv"
        self.summary = self.path / "summary.json"
        self.checkpoints = self.path / "checkpoints"
        self.log = self.path / "train.log"
        self._lock = filelock.FileLock(self.path / ".lock")

    def __str__(self) -> str:
        return short_path(self.path)

    @property
    def holds_run(self) -> bool:
        return self.summary.is_file() and self.config.is_file()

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

    def refuse_to_overwrite(self, *also: str) -> None:
        """Other files may live here, such as a cluster's logs, but none that a run replaces."""
        if self.summary.exists():
            # A run that was killed as it began leaves only this.
            self.read_summary()
            return
        ours = [self.config, self.metrics, self.checkpoints, self.log]
        for path in [*ours, *(self.path / name for name in also)]:
            if path.exists():
                raise InputError(
                    f"{self} is not a stepwell run, and a run there would overwrite its "
                    f"{path.name}. Choose another hydra.run.dir."
                )

    def read_summary(self) -> dict[str, Any]:
        try:
            summary = json.loads(self.summary.read_text(encoding="utf-8"))
            is_newer = summary["format_version"] > FORMAT_VERSION
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{short_path(self.summary)} is not a run's summary") from error
        if is_newer:
            raise InputError(
                f"{self} has format version {summary['format_version']}, and this stepwell reads "
                f"up to {FORMAT_VERSION}. Upgrade stepwell."
            )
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


def find_run(name: str) -> RunFolder:
    """The run in the folder `name`; or for `last`, the newest under `./outputs`."""
    if name == "last" and not Path(name).exists():
        configs = [*OUTPUTS.glob("*/config.yaml"), *OUTPUTS.glob("*/*/config.yaml")]
        runs = [run for config in configs if (run := RunFolder(config.parent)).holds_run]
        if not runs:
            raise InputError(f"There is no run under {OUTPUTS.absolute()}")
        return max(runs, key=lambda run: run.summary.stat().st_mtime)
    run = RunFolder(Path(name))
    if not run.holds_run:
        raise InputError(f"{name} is not a run folder: it lacks config.yaml or summary.json")
    return run
