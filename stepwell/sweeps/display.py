"""What a sweep shows while it runs: a line as each trial ends, and on a terminal a live table."""

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator

from rich.live import Live
from rich.text import Text

from stepwell import console
from stepwell.sweeps.state import SweepState
from stepwell.sweeps.trials import Trial


class Display:
    def __init__(self, state: SweepState) -> None:
        self.state = state
        self._told: set[str] = set()

    @contextlib.contextmanager
    def showing(self) -> Iterator[Callable[[], None]]:
        """Yields the function that redraws the table."""
        if not sys.stdout.isatty():
            yield lambda: None
            return
        with Live(transient=True, auto_refresh=False) as live:
            yield lambda: live.update(Text(self._table(), no_wrap=True), refresh=True)

    def _table(self) -> str:
        state, name = self.state, self.state.monitor.name
        running = [trial for trial in state.trials if state.status(trial) == "running"]
        leading = [row.best for row in state.rows()[:5] if row.status == "finished"]
        rows = []
        for trial in (*leading, *running):
            history = state.folder.trial(trial.number).read_metrics()
            best = min(history, key=state.monitor.rank, default={})
            shown = {"trial": trial.number, "status": state.status(trial), "epoch": len(history)}
            rows.append(shown | {name: best.get(name), "overrides": str(trial)})
        counts = Counter(map(state.status, state.trials))
        totals = ", ".join(f"{count} {status}" for status, count in counts.items())
        return f"\n{console.table(rows)}\n{totals}" if rows else totals

    def ended(self, trial: Trial) -> None:
        summary, name = self.state.summaries[trial.number], self.state.monitor.name
        self._pass_on_notes(trial)
        if summary["status"] == "failed":
            console.say(f"Trial {trial.number} failed ({trial}): {trial.error}", sys.stderr)
        elif (score := summary.get("metrics", {}).get(name)) is not None:
            result = f"after {summary['epochs']} epoch(s), {console.show_metrics({name: score})}"
            console.say(f"Trial {trial.number} {summary['status']} {result}  {trial}")
        else:
            console.say(f"Trial {trial.number} {summary['status']}  {trial}")

    def _pass_on_notes(self, trial: Trial) -> None:
        log = self.state.folder.trial(trial.number).log
        for line in log.read_text(encoding="utf-8").splitlines() if log.exists() else ():
            if (note := line.partition(" Note: ")[2]) and note not in self._told:
                self._told.add(note)
                console.note(note)
