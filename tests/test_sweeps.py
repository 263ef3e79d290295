from pathlib import Path

import numpy as np
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.browser import chromium, tensorboard, wait_for_text
from tests.helpers import DIGITS_STEPS, Run, assert_same_result, callback, own, read_csv

QUICK = (*own("linear"), "train.epochs=4", "hydra.sweep.dir=sweep")


def test_four_schedulers_give_four_curves_in_tensorboard(stepwell):
    stepwell("train", "-m", *QUICK, "scheduler=exponential,Cosine,constant,ReduceLROnPlateau")
    total = 4 * DIGITS_STEPS
    hold = round(total / 10)
    p = np.clip((np.arange(total) - hold) / (total - hold), 0, 1)
    curves = [0.01**p, 1e-5 + (1 - 1e-5) * (1 + np.cos(np.pi * p)) / 2, p * 0 + 1, p * 0 + 1]
    for trial, curve in enumerate(curves):
        run = Run(Path("sweep", str(trial)))
        np.testing.assert_allclose(run.scalars("learning_rate_by_step")[1], 1e-3 * curve, 1e-6)
        by_epoch = 1e-3 * curve[::DIGITS_STEPS]
        np.testing.assert_allclose(run.scalars("learning_rate")[1], by_epoch, 1e-6)
    with tensorboard("sweep") as address, chromium() as browser:
        browser.get(f"{address}?tagFilter=learning_rate$#timeseries")
        wait_for_text(browser, "learning_rate", "3/logs/metrics")
        WebDriverWait(browser, 60).until(
            lambda _: browser.find_elements(By.CSS_SELECTOR, "scalar-card line-chart")
        )


def test_a_failed_trial_is_shown_and_ranked_last_and_the_rest_go_on(stepwell, train):
    poison = [*callback("Poison"), "+callbacks.poison.epoch=2,9"]
    assert "Trial 0 failed" in stepwell("train", "-m", *QUICK, *poison, status=1).text
    board = read_csv("sweep/leaderboard.csv")
    assert [(row["trial"], row["status"]) for row in board] == [("1", "finished"), ("0", "failed")]
    stepwell("train", "experiment=sweep/best.yaml", "hydra.run.dir=again")
    assert_same_result(Run(Path("again")), Run(Path("sweep/1")))


def test_a_key_applies_to_the_options_that_have_it(stepwell):
    stepwell("train", "-m", *QUICK, "optimizer=adamw,sgd", "optimizer.momentum=0.5,0.9")
    board = read_csv("sweep/leaderboard.csv")
    found = sorted((row["optimizer"], row["optimizer.momentum"]) for row in board)
    assert found == [("adamw", ""), ("sgd", "0.5"), ("sgd", "0.9")]


def test_every_trial_is_checked_before_the_first_starts(refused):
    assert "optimizer.lr must be above 0" in refused("-m", "optimizer.lr=0.1,0")
