"""Show the learning-rate curve before training. scheduler=A,B shows several side by side."""

from collections.abc import Sequence

import numpy as np

from stepwell import console, data
from stepwell.commands.arguments import chart_parser, parse
from stepwell.errors import InputError
from stepwell.reports.charts import Chart
from stepwell.schedules import Schedule, Timeline
from stepwell.schema.scheduler import Plateau
from stepwell.sweeps.trials import grid, swept_keys


def main(arguments: Sequence[str]) -> int:
    parser = chart_parser("schedule", __doc__)
    parser.add_argument("--log", action="store_true", help="draw the rate on a logarithmic axis")
    parser.add_argument("-m", "--multirun", action="store_true", help="accepted, and not needed")
    flags, composer = parse(parser, arguments)
    lines, rows = {}, {}
    for candidate in grid(composer, flags.overrides):
        settings = candidate.job.settings
        trial = candidate.as_trial(0, swept_keys(composer, flags.overrides))
        if settings.optimizer.lr == "auto":
            raise InputError(
                "optimizer.lr=auto has no value before training. Run stepwell find-lr."
            )
        if (key := repr(settings.data)) not in rows:
            rows[key] = data.count_training_rows(settings.data)
        timeline = Timeline.of(settings, rows[key])
        steps = np.arange(timeline.total)
        name = (
            str(trial).replace("scheduler=", "").replace("scheduler.", "")
            or settings.scheduler.name
        )
        lines[name] = (
            steps,
            settings.optimizer.lr * Schedule(settings.scheduler, timeline).at(steps),
        )
        if isinstance(settings.scheduler, Plateau):
            console.note("plateau is drawn without its drops, which depend on the scores")
    chart = Chart("step", "learning rate", lines, log_y=flags.log)
    if flags.output:
        chart.save(flags.output)
        console.say(f"Wrote {flags.output}")
    else:
        console.say(chart.as_text())
        console.say(
            f"\nThe run has {timeline}." if len({len(x) for x, _ in lines.values()}) == 1 else ""
        )
    return 0
