"""A sweep's trials and how far each has come, as its folder records them."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stepwell import files
from stepwell.monitor import Monitor
from stepwell.run_folder import SweepFolder
from stepwell.sweeps import curves, leaderboard
from stepwell.sweeps.leaderboard import Row
from stepwell.sweeps.trials import Candidate, Trial, values_of

DONE = ("finished", "pruned")


class SweepState:
    def __init__(self, folder: SweepFolder, record: dict[str, Any]) -> None:
        self.folder, self.record = folder, record
        self.monitor = Monitor(record["monitor"])
        self.trials = [Trial(**trial) for trial in record["trials"]]
        for trial in self.trials:
            trial.swept = values_of(trial.overrides, record["swept"])
        self.summaries = {trial.number: self._summary(trial) for trial in self.trials}

    def _summary(self, trial: Trial) -> dict[str, Any]:
        run = self.folder.trial(trial.number)
        summary = run.read_summary() if run.holds_run else {"status": "waiting"}
        has_failed = trial.error and summary["status"] not in DONE
        return summary | {"status": "failed"} if has_failed else summary

    def status(self, trial: Trial) -> str:
        return self.summaries[trial.number]["status"]

    @property
    def identities(self) -> set[str]:
        return {trial.identity for trial in self.trials}

    def rows(self) -> list[Row]:
        return leaderboard.rank(self.trials, self.summaries, self.monitor)

    def add(self, candidates: Sequence[Candidate], sampled: dict[str, Any]) -> list[Trial]:
        """Trials are on record before they start, so a kill can neither lose nor double one."""
        known, added = self.identities, []
        for candidate in candidates:
            trial = candidate.as_trial(len(self.trials), self.record["swept"])
            if trial.identity not in known:
                trial.sampled, job = sampled, candidate.job
                files.write_text(self._planned(trial), job.config_text(job.settings))
                self.trials.append(trial)
                self.summaries[trial.number] = {"status": "waiting"}
                added.append((trial, job.settings.paths.logs_dir))
        self.save()
        for trial, logs_dir in added:
            curves.link(self.folder, trial, logs_dir)
        return [trial for trial, _ in added]

    def _planned(self, trial: Trial) -> Path:
        return self.folder.configs / f"{trial.number}.yaml"

    def config_of(self, trial: Trial) -> Path:
        run = self.folder.trial(trial.number)
        return run.config if run.holds_run else self._planned(trial)

    def begin(self, trial: Trial) -> None:
        trial.error = None
        self.summaries[trial.number] = {"status": "running"}

    def end(self, trial: Trial, error: str | None) -> None:
        trial.error = error
        summary = self.summaries[trial.number] = self._summary(trial)
        if summary["status"] in DONE:
            trial.error = None
        if trial.error:
            self.save()

    def save(self) -> None:
        self.folder.write_record(self.record | {"trials": [asdict(t) for t in self.trials]})

    def drop_weights(self, keep: int) -> None:
        """A row that has ended outside the best `keep` can only fall further."""
        rows = [row for row in self.rows() if row.has_ended]
        for trial in (trial for row in rows[keep:] for trial in row.trials):
            if self.status(trial) in DONE:
                run = self.folder.trial(trial.number)
                shutil.rmtree(run.checkpoints, ignore_errors=True)
                models = (run.path / self.summaries[trial.number]["model"]).parent
                for name in ("best", "last"):
                    (models / f"{name}_model.keras").unlink(missing_ok=True)
