"""What a folder holds from before, and which changes to its config can still apply."""

from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Any

from stepwell import checkpoints
from stepwell.config.job import Composer, Job
from stepwell.config.overrides import as_experiment
from stepwell.data.dataset import Dataset
from stepwell.errors import InputError
from stepwell.run_folder import RunFolder
from stepwell.schedules import Timeline
from stepwell.schema import Settings, flatten
from stepwell.schema.values import show

PER_INVOCATION = ("train.time_limit", "train.checkpoint_every")
# Paths may change, since files move. The fingerprint and the weights' shapes guard them.
MOVABLE = ("data.path", "model.path")
FIXED = (
    *("seed", "data.*", "model.*", "paths.*"),
    *("optimizer.name", "optimizer.class_name", "optimizer.amsgrad", "optimizer.lr_multipliers*"),
    *("train.batch_size", "train.accumulate", "train.monitor", "train.loss", "train.ema"),
)
LENGTHS_KEPT = ("scheduler.warmup", "scheduler.hold", "scheduler.rise", "model.head_only")


class Earlier:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.summary = folder.read_summary()
        self.config = Composer().unresolved([as_experiment(folder.config)])
        self.state = checkpoints.load_newest(folder.checkpoints)

    @property
    def is_finished(self) -> bool:
        return self.summary["status"] in ("finished", "pruned")

    def with_recorded_choices(self, job: Job) -> Job:
        """`job`, with each `auto` settled as it was before."""
        autos = [key for key, value in job.settings.flat().items() if value == "auto"]
        chosen = {
            key: self.config[key] for key in autos if key in self.config and key.count(".") == 1
        }
        return replace(job, settings=job.settings.having(chosen))

    def changes(self, job: Job, settings: Settings) -> dict[str, list[Any]]:
        """The old and the new value of each key that differs."""
        old, new = self.config, flatten(job.recorded(settings))
        return {
            key: [old.get(key), new.get(key)] for key in old | new if old.get(key) != new.get(key)
        }

    def refuse_other_config(self, job: Job) -> None:
        changes = {
            k: v for k, v in self.changes(job, job.settings).items() if k not in PER_INVOCATION
        }
        if changes:
            raise InputError(
                f"{self.folder} holds a run with another config: {describe_changes(changes)}. "
                "Choose another hydra.run.dir, or change that run with: "
                f"{self.folder.resume_command} OVERRIDE..."
            )

    def refuse_what_cannot_apply(self, job: Job) -> None:
        changes = self.changes(job, job.settings)
        fixed = {
            key: values
            for key, values in changes.items()
            if any(fnmatchcase(key, pattern) for pattern in FIXED)
            and not _has_only_moved(key, *values)
        }
        if 0 in changes.get("optimizer.momentum", []):
            fixed["optimizer.momentum"] = changes["optimizer.momentum"]
        if fixed:
            raise InputError(
                f"A run cannot change this midway: {describe_changes(fixed)}. Start a new run with "
                f"experiment={self.folder}/config.yaml and the override."
            )
        done = (
            self.state["position"]["epoch"] + bool(self.state["position"]["step"])
            if self.state
            else 0
        )
        if int(job.settings.train.epochs) < done:
            raise InputError(
                f"train.epochs={job.settings.train.epochs}, but the run has reached epoch {done}"
            )

    def refuse_other_data(self, data: Dataset, fingerprint: str) -> None:
        if fingerprint != self.summary["data"]["fingerprint"]:
            before, now = self.summary["data"]["description"], data.describe()
            how = (
                "the sizes are the same, but values differ"
                if before == now
                else f"from {before} to {now}"
            )
            raise InputError(
                f"The data has changed since {self.folder} began ({how}). Start a new run."
            )

    def keep_lengths(self, settings: Settings, data: Dataset) -> Settings:
        """Pin the shares of the run that a change of `train.epochs` would stretch."""
        if settings.train.epochs == self.config["train.epochs"]:
            return settings
        before = replace(Timeline.of(settings, len(data.train)), epochs=self.config["train.epochs"])
        shares = {
            k: v for k, v in settings.flat().items() if k in LENGTHS_KEPT and str(v).endswith("%")
        }
        return settings.having(
            {k: f"{before.steps(v)}steps" for k, v in shares.items() if v == self.config.get(k)}
        )


def _has_only_moved(key: str, old: Any, new: Any) -> bool:
    same_name = PurePath(str(old)).name == PurePath(str(new)).name
    return key in MOVABLE and None not in (old, new) and (key == "data.path" or same_name)


def describe_changes(changes: dict[str, list[Any]]) -> str:
    # Another option differs in all its keys, and its name says it all.
    options = [key.removesuffix("name") for key in changes if key.endswith(".name")]
    told = [key for key in changes if key.endswith(".name") or not key.startswith(tuple(options))]
    return ", ".join(
        f"{key} from {show(changes[key][0])} to {show(changes[key][1])}" for key in told
    )
