"""Taking one job from its config to its summary, in a new folder or in the one it began in."""

import contextlib
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Any

from stepwell import console, data, files, startup
from stepwell.commands import cluster
from stepwell.commands.earlier import PER_INVOCATION, Earlier, describe_changes
from stepwell.commands.provenance import provenance
from stepwell.config.job import Job
from stepwell.data.dataset import Dataset
from stepwell.engine.plan import Judge, Plan, Siblings, make_plan
from stepwell.errors import InputError, describe
from stepwell.run_folder import RunFolder


@dataclass
class Invocation:
    command: list[str]
    may_change_config: bool = False
    owns_process: bool = True
    started: float = field(default_factory=monotonic)
    siblings: Siblings | None = None
    judge: Judge | None = None
    _loaded: tuple[Any, Dataset] | None = None

    def plan(self, job: Job, earlier: Earlier | None = None) -> Plan:
        """Trials of a sweep that share their data settings read the data once."""
        if self._loaded is None or self._loaded[0] != job.settings.data:
            self._loaded = None
            self._loaded = job.settings.data, data.load(job.settings.data)
        dataset = self._loaded[1]
        settings = earlier.keep_lengths(job.settings, dataset) if earlier else job.settings
        return replace(make_plan(settings, dataset), siblings=self.siblings)

    def run(self, job: Job) -> dict[str, Any]:
        with contextlib.ExitStack() as stack:
            if job.settings.train.strategy == "multi_worker":
                job = stack.enter_context(cluster.own_view(job))
            folder, earlier = job.folder, None
            if folder.holds_run:
                folder.read_summary()
                stack.enter_context(folder.locked())
                earlier = Earlier(folder)
                job = earlier.with_recorded_choices(job)
                if self.may_change_config:
                    earlier.refuse_what_cannot_apply(job)
                else:
                    earlier.refuse_other_config(job)
                if earlier.is_finished and not self._extends(job, earlier):
                    return earlier.summary
            else:
                folder.refuse_to_overwrite(
                    job.settings.paths.saved_models_dir, job.settings.paths.logs_dir
                )
            return self._train(job, earlier, stack)

    def _extends(self, job: Job, earlier: Earlier) -> bool:
        changes = earlier.changes(job, job.settings).keys() - set(PER_INVOCATION)
        done = earlier.summary["epochs"]
        asked = self.may_change_config and (
            changes or any("train.epochs=" in word for word in self.command)
        )
        if asked and int(job.settings.train.epochs) > done:
            if earlier.state is None:
                raise InputError(f"{job.folder} cannot be extended: its checkpoints/ are gone")
            return True
        longer = max(2 * done, int(job.settings.train.epochs))
        how = f"To extend it: {job.folder.resume_command} train.epochs={longer}"
        if asked and changes:
            raise InputError(
                f"{job.folder} has finished its {done} epochs, so no change can apply. {how}"
            )
        scores = console.show_metrics(
            {k: v for k, v in earlier.summary["metrics"].items() if v is not None}
        )
        console.say(f"{job.folder} has finished, after {done} epochs: {scores}\n{how}")
        return False

    def _train(
        self, job: Job, earlier: Earlier | None, stack: contextlib.ExitStack
    ) -> dict[str, Any]:
        folder, plan = job.folder, self.plan(job, earlier)
        fingerprint = plan.data.fingerprint()
        if earlier:
            earlier.refuse_other_data(plan.data, fingerprint)
        startup.load_tensorflow(lean=self.owns_process and not plan.settings.callbacks.added)
        from stepwell.engine import interruptions, loop, outcome, training

        network, how_chosen = stack.enter_context(training.built(plan))
        stepper = training.ready_to_train(network)
        settings, state = network.plan.settings, earlier.state if earlier else None
        notes = training.notes(stepper)
        limits = interruptions.Interruptions(settings.train.time_limit, self.started)
        fitting = loop.Loop(stepper, folder, limits, self.judge)
        if state:
            fitting.check_fits(state)

        # All that can be refused has been. Only now is anything written.
        summary: dict[str, Any] = {
            "status": "running",
            "stop_reason": None,
            "epochs": 0,
            "best_epoch": None,
            "metrics": {},
        }
        changes = earlier.changes(job, settings) if earlier else {}
        if earlier:
            resumes = [*earlier.summary["resumes"], provenance(self.command) | {"changes": changes}]
            summary = earlier.summary | {
                "status": "running",
                "stop_reason": None,
                "metrics": {},
                "resumes": resumes,
            }
        else:
            stack.enter_context(folder.locked())
            if folder.holds_run:
                raise InputError(f"Another process began a run in {folder} just now")
            summary |= {"monitor": plan.monitor, **provenance(self.command), "resumes": []}
            summary["data"] = {"fingerprint": fingerprint, "description": plan.data.describe()}
        folder.write_summary(summary)
        files.write_text(folder.config, job.config_text(settings))
        stack.enter_context(console.logging_to(folder.log, job.secrets))
        for line in training.header(stepper, how_chosen):
            console.say(line)
        if changes:
            console.say(f"Changed {describe_changes(changes)}")
        for note in notes:
            console.note(note)
        renew = bool(earlier and state and self.may_change_config and earlier.is_finished)
        try:
            return job.run(
                lambda: outcome.fit_and_record(fitting, summary, state, renew), is_new=not earlier
            )
        finally:
            # A sweep has one report for all its trials, and a run that is stopping has no time.
            if summary["status"] in ("finished", "failed") and not self.siblings:
                _report(folder)


def _report(folder: RunFolder) -> None:
    from stepwell.commands.report import report_on

    try:
        report_on(folder, folder.report)
        console.say(f"Report  {console.short_path(folder.report)}")
    except Exception as error:
        console.note(f"the run is saved, but its report is not. {describe(error)}")
