import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image

from stepwell.config.job import Composer
from stepwell.schedules import Schedule, Timeline
from stepwell.schema.scheduler import Cosine
from tests.helpers import DIGITS_STEPS, own, read_csv, write


def curve(overrides, steps=120):
    scheduler = Composer().job(overrides.split()).settings.scheduler
    return Schedule(scheduler, Timeline(steps // 12, 12)).at(np.arange(steps))


@pytest.mark.parametrize(
    ("ours", "theirs", "arguments"),
    [
        ("cosine scheduler.hold=0 scheduler.final=0.1", "CosineAnnealingLR", (120, 0.1)),
        ("exponential scheduler.hold=0", "ExponentialLR", (0.01 ** (1 / 120),)),
        ("linear scheduler.final=0.2", "LinearLR", (1, 0.2, 120)),
        ("polynomial scheduler.final=0 scheduler.power=3", "PolynomialLR", (120, 3)),
        ("step scheduler.every=5", "StepLR", (50, 0.1)),
        ("piecewise scheduler.milestones=[2,75%]", "MultiStepLR", ([20, 90], 0.1)),
        (
            "cosine scheduler.hold=0 scheduler.final=0 scheduler.restarts=3 "
            "scheduler.restart_growth=2",
            "CosineAnnealingWarmRestarts",
            (8, 2),
        ),
        (
            "one_cycle scheduler.rise=35steps",
            "OneCycleLR",
            (1, 121, None, None, 36 / 121, "cos", False, 0, 0, 25, 4000),
        ),
    ],
)
def test_curves_match_pytorch(ours, theirs, arguments):
    torch = pytest.importorskip("torch")
    optimizer = torch.optim.SGD([torch.zeros(1)], 1.0)
    scheduler = getattr(torch.optim.lr_scheduler, theirs)(optimizer, *arguments)
    expected = []
    for _ in range(120):
        expected.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    np.testing.assert_allclose(curve(f"scheduler={ours}"), expected, atol=1e-9)


def test_inverse_sqrt_is_the_transformer_schedule():
    n = np.arange(1, 121)
    expected = np.minimum(n**-0.5, n * 20**-1.5) * 20**0.5
    np.testing.assert_allclose(curve("scheduler=inverse_sqrt scheduler.warmup=20steps"), expected)


@settings(deadline=None, derandomize=True)
@given(
    st.integers(1, 40), st.integers(1, 20), st.integers(0, 5), st.integers(0, 50), st.floats(0, 1)
)
def test_cosine_follows_the_stated_formula(steps, epochs, warmup, hold, f):
    total, w = steps * epochs, warmup * steps
    assume(w + hold < total)
    lengths = {"warmup": warmup, "hold": f"{hold}steps"}
    cosine = Cosine(name="cosine", final=f, restarts=0, restart_growth=1, restart_peak=1, **lengths)
    for t, found in enumerate(Schedule(cosine, Timeline(steps, epochs)).at(np.arange(total))):
        p = max(0, (t - w - hold) / (total - w - hold))
        expected = (t + 1) / w if t < w else f + (1 - f) * (1 + math.cos(math.pi * p)) / 2
        assert math.isclose(found, expected, abs_tol=1e-12)


def test_the_preview_is_what_training_applies(stepwell, train):
    write("mine.py", "def saw(step, total, teeth):\n    return 1 - step * teeth % total / total")
    custom = ["scheduler=custom", "scheduler.path=mine.py:saw", "+scheduler.args.teeth=2"]
    custom += ["scheduler.warmup=4steps", "train.epochs=2"]
    stepwell("schedule", *custom, "-o", "rates.csv")
    shown = [float(row["learning_rate"]) for row in read_csv("rates.csv")]
    assert (shown[0], shown[DIGITS_STEPS]) == (0.00025, 0.001)
    assert train(*own("linear"), *custom).scalars("learning_rate_by_step")[1] == pytest.approx(
        shown
    )


def test_several_curves_side_by_side(stepwell):
    assert "* cosine\n" in stepwell("schedule", "scheduler=cosine,step", "scheduler.every=3").out
    stepwell("schedule", "scheduler=cosine,step", "-o", "rates.png")
    assert Image.open(Path("rates.png")).format == "PNG"


def test_a_custom_curve_is_checked_before_training(refused):
    write("mine.py", "def bad(step, total):\n    return 1 - step / 100")
    assert "at step 101" in refused("scheduler=custom", "scheduler.path=mine.py:bad")
