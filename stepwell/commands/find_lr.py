"""Run a learning-rate range test, and suggest optimizer.lr."""

from collections.abc import Sequence

from stepwell import console, data, startup
from stepwell.commands.arguments import chart_parser, parse
from stepwell.engine.plan import make_plan
from stepwell.reports.charts import Chart


def main(arguments: Sequence[str]) -> int:
    flags, composer = parse(chart_parser("find-lr", __doc__), arguments)
    settings = composer.job(flags.overrides).settings
    plan = make_plan(settings, data.load(settings.data))
    startup.load_tensorflow()
    from stepwell.engine import training

    with training.built(plan) as (network, _):
        test = training.range_test_on(network)
    lines = {f"{settings.model.name}, {settings.optimizer.name}": (test.rates, test.losses)}
    chart = Chart("learning rate", "loss", lines, log_x=True, marked_x=test.suggestion)
    console.say(chart.as_text())
    if flags.output:
        chart.save(flags.output)
        console.say(f"Wrote {flags.output}")
    console.say(f"\nUse optimizer.lr={test.suggestion:g}")
    return 0
