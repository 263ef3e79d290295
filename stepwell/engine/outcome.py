"""Fitting inside a run folder, so that `summary.json` tells the truth however the run ends."""

import contextlib
import shlex
import traceback
from typing import Any

from stepwell import console, files
from stepwell.engine import training
from stepwell.engine.loop import PRUNED, Loop
from stepwell.errors import Stopped, TrainingFailed, describe


def fit_and_record(
    loop: Loop, summary: dict[str, Any], state: dict[str, Any] | None, renew: bool
) -> dict[str, Any]:
    folder = loop.folder

    def record(**news: Any) -> None:
        best = loop.hooks.checkpoint.best
        summary.update(news, epochs=loop.at.epoch, best_epoch=best.epoch if best else None)
        folder.write_summary(summary)

    try:
        with training.explaining_failures(), loop.interruptions.listening():
            files.remove_partial_files(folder.path)
            training.describe_inputs(loop)
            loop.fit(state, renew, after_epoch=record)
            reason = loop.at.stop_reason or "reached train.epochs"
            record(
                status="pruned" if reason == PRUNED else "finished",
                stop_reason=reason,
                **training.score(loop),
            )
    except Exception as error:
        console.record(traceback.format_exc())
        is_stop = isinstance(error, Stopped)
        reason = str(error) if hasattr(error, "exit_status") else describe(error)
        scores = {}
        # What made the run fail, a full disk for one, may defeat these too.
        with contextlib.suppress(Exception):
            loop.hooks.checkpoint.flush()
            scores = {} if is_stop else training.score(loop)
        with contextlib.suppress(OSError):
            record(
                status="interrupted" if is_stop else "failed",
                stop_reason=console.hide_secrets(reason),
                **scores,
            )
        if isinstance(error, Stopped):
            raise Stopped(
                f"Saved and {reason}. To go on: {folder.resume_command}", error.exit_status
            ) from None
        if isinstance(error, TrainingFailed) and loop.saved_epochs:
            raise TrainingFailed(
                f"{reason}\nWhat was saved up to epoch {loop.saved_epochs} is intact. "
                f"To go on from there: {folder.resume_command} [OVERRIDE...]"
            ) from error
        raise
    finally:
        if loop.hooks.tensorboard:
            loop.hooks.tensorboard.close()
    _say_result(loop, summary)
    return folder.read_summary()


def _say_result(loop: Loop, summary: dict[str, Any]) -> None:
    if loop.at.stop_reason:
        console.say(f"Stopped after epoch {loop.at.epoch} ({loop.at.stop_reason})")
    which = (
        "Best" if summary["model"].endswith("best_model.keras") and loop.plan.monitor else "Last"
    )
    scores = console.show_metrics({k: v for k, v in summary["metrics"].items() if v is not None})
    console.say(f"\n{which}    epoch {summary['model_epoch']}  {scores}".rstrip())
    console.say(f"Run     {loop.folder}")
    console.say(f"Model   {console.short_path(loop.folder.path / summary['model'])}")
    if loop.hooks.tensorboard:
        logs = console.short_path(loop.hooks.tensorboard.folder)
        console.say(f"Curves  tensorboard --logdir {shlex.quote(logs)}")
