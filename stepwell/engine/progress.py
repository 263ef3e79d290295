"""The progress bar on a terminal, and the plain lines that stand for it elsewhere."""

import contextlib
import datetime
import sys
import time
from collections.abc import Iterator

from rich import progress

from stepwell import console
from stepwell.schedules import Timeline

SECONDS_BETWEEN_LINES = 60


class Progress:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self._bar: progress.Progress | None = None
        self._first: tuple[float, int] | None = None
        self._last_line = time.monotonic()

    @contextlib.contextmanager
    def showing(self) -> Iterator[None]:
        if not sys.stdout.isatty():
            yield
            return
        columns = (
            progress.TextColumn("{task.description}"),
            progress.BarColumn(bar_width=None),
            progress.TextColumn("{task.fields[status]}"),
        )
        with progress.Progress(*columns, transient=True, refresh_per_second=5) as self._bar:
            self._task = self._bar.add_task("Starting", total=self.timeline.total, status="")
            yield

    def update(self, steps_done: int, loss: float, rate: float, rows_per_second: float) -> None:
        now = time.monotonic()
        # Timed from the first report, which leaves out compiling.
        started, first_step = self._first = self._first or (now, steps_done)
        status = f"loss {loss:.4g}  lr {rate:.2e}  {rows_per_second:,.0f} rows/s"
        if steps_done > first_step:
            left = (now - started) / (steps_done - first_step) * (self.timeline.total - steps_done)
            status += f"  {datetime.timedelta(seconds=round(left))} left"
        epoch, step = divmod(steps_done - 1, self.timeline.steps_per_epoch)
        if self._bar:
            self._bar.update(
                self._task, description=self._label(epoch + 1), completed=steps_done, status=status
            )
        elif now - self._last_line > SECONDS_BETWEEN_LINES:
            self._line(
                f"{self._label(epoch + 1)}  step {step + 1}/{self.timeline.steps_per_epoch}  "
                f"{status}"
            )

    def end_epoch(self, row: dict[str, float], is_best: bool) -> None:
        shown = {
            k: v
            for k, v in row.items()
            if k not in ("epoch", "seconds") and "learning_rate" not in k
        }
        if not shown.get("skipped_steps"):
            shown.pop("skipped_steps", None)
        self._line(
            f"{self._label(int(row['epoch']))}  {console.show_metrics(shown)}  "
            f"lr {row['learning_rate']:.2e}  {row['seconds']:.2f}s{'  best' * is_best}"
        )

    def _label(self, epoch: int) -> str:
        return f"Epoch {epoch:{len(str(self.timeline.epochs))}}/{self.timeline.epochs}"

    def _line(self, text: str) -> None:
        self._last_line = time.monotonic()
        console.say(text)
