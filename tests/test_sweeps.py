import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from stepwell.config.job import Composer
from stepwell.engine.plan import make_plan
from stepwell.sweeps.pruning import course, is_hopeless
from tests.browser import chromium, tensorboard, wait_for_text
from tests.helpers import (
    COMMAND,
    DIGITS_STEPS,
    Run,
    assert_same_result,
    callback,
    load,
    own,
    read_csv,
)

QUICK = (*own("linear"), "train.epochs=4", "hydra.sweep.dir=sweep")


def statuses():
    return [(row["trial"], row["status"]) for row in read_csv("sweep/leaderboard.csv")]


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
    with tensorboard("sweep/curves") as address, chromium() as browser:
        browser.get(f"{address}?tagFilter=learning_rate$#timeseries")
        wait_for_text(browser, "learning_rate", "1 scheduler=Cosine/metrics")
        WebDriverWait(browser, 60).until(
            lambda _: browser.find_elements(By.CSS_SELECTOR, "scalar-card line-chart")
        )
        browser.get(f"{address}#hparams")
        wait_for_text(browser, "score/val_accuracy", "scheduler", "exponential")


def test_failed_and_killed_trials_are_shown_and_the_rest_go_on(stepwell):
    settings = [*QUICK, *callback("Fate"), "+callbacks.fate.fate=raise,none,kill"]
    text = stepwell("train", "-m", *settings, status=1).text
    assert "no luck" in text and "process was killed" in text and "Failed  0, 2" in text
    assert statuses() == [("1", "finished"), ("0", "failed"), ("2", "failed")]
    stepwell("train", "experiment=sweep/best.yaml", "hydra.run.dir=again")
    assert_same_result(Run(Path("again")), Run(Path("sweep/1")))
    finished = Path("sweep/1/summary.json").stat().st_mtime_ns
    Path("spared").touch()
    stepwell("resume", Path("sweep").rename("moved"))
    assert_same_result(Run(Path("moved/2")), Run(Path("again")))
    assert Path("moved/1/summary.json").stat().st_mtime_ns == finished


def test_a_key_applies_where_it_fits_and_seeds_are_ranked_as_one(stepwell):
    swept = ["optimizer=adamw,sgd", "optimizer.momentum=0.5,0.9", "seed=0,1", "search.keep=1"]
    stepwell("train", "-m", *QUICK, *swept, "data.test_split=0.1")
    board = read_csv("sweep/leaderboard.csv")
    found = sorted((row["optimizer"], row["optimizer.momentum"], row["seed"]) for row in board)
    assert found == [("adamw", "", "0 1"), ("sgd", "0.5", "0 1"), ("sgd", "0.9", "0 1")]
    best = board[0]["trials"].split()
    scores = [Run(Path("sweep", n)).summary["metrics"]["val_accuracy"] for n in best]
    assert float(board[0]["val_accuracy"]) == pytest.approx(np.mean(scores))
    assert float(board[0]["val_accuracy_std"]) == pytest.approx(np.std(scores, ddof=1))
    assert sorted(path.parts[1] for path in Path("sweep").glob("*/*/best_model.keras")) == best
    assert not any("test" in column for column in board[0])


def test_a_killed_sweep_leaves_no_worker_and_resumes_to_the_same_leaderboard(stepwell):
    settings = [
        *own("noisy"),
        "train.epochs=12",
        "train.threads=1",
        "optimizer.lr=0.01,0.001,0.003",
    ]
    command = [*COMMAND, "train", "-m", *settings, "hydra.sweep.dir=killed"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as sweep:
        while sweep.poll() is None and not Path("killed/2/metrics.csv").exists():
            time.sleep(0.01)
        workers = psutil.Process(sweep.pid).children(recursive=True)
        sweep.kill()
    psutil.wait_procs(workers, timeout=5)
    assert workers and not [w for w in workers if w.is_running() and w.status() != "zombie"]
    stepwell("resume", "killed", "optimizer.lr=0.01,0.02")
    stepwell(
        "train", "-m", *settings, "optimizer.lr=0.01,0.001,0.003,0.02", "hydra.sweep.dir=whole"
    )
    assert read_csv("killed/leaderboard.csv") == read_csv("whole/leaderboard.csv")


def test_a_search_prunes_draws_no_duplicates_and_can_be_given_more_trials(stepwell):
    space = ["optimizer.lr=tag(log,interval(1e-6,1e-1))", "train.batch_size=interval(100,200)"]
    stepwell("train", "-m", *QUICK, "search=tpe", "search.trials=9", "search.workers=1", *space)
    assert "cannot change seed" in stepwell("resume", "sweep", "seed=3", status=2).err
    stepwell("resume", "sweep", "search.trials=11")
    board = read_csv("sweep/leaderboard.csv")
    assert len({row["optimizer.lr"] for row in board}) == len(board) == 11
    assert (board[0]["status"], board[-1]["status"]) == ("finished", "pruned")
    assert Run(Path("sweep", board[-1]["trial"])).summary["epochs"] < 4


def test_pruning_does_not_punish_a_warm_up():
    def trial(*settings, lag=0):
        job = Composer().job(["train.epochs=20", *settings])
        scores = [{"val_accuracy": 1 - 0.5 / max(n - lag, 1)} for n in range(1, 21)]
        return course(make_plan(job.settings, load()), scores)

    finished = 3 * [trial()]
    slow, warming = trial(lag=2), trial("scheduler.warmup=6", lag=2)
    assert [cost for _, cost in slow] == [cost for _, cost in warming]
    assert is_hopeless(slow[:7], finished)
    assert not any(is_hopeless(warming[:epoch], finished) for epoch in range(7, 11))


@pytest.mark.parametrize(
    "launcher",
    [
        ["hydra/launcher=submitit_local"],
        [
            "hydra/launcher=ray",
            "+hydra.launcher.ray.init={include_dashboard:false,_node_ip_address:127.0.0.1,num_cpus:2}",
        ],
    ],
    ids=["submitit", "ray"],
)
def test_launchers_run_and_resume_a_search(launcher):
    search = ["search=random", "search.trials=1", "optimizer.lr=0.01,0.001"]
    for command in (
        ["train", "-m", *QUICK, *search, *launcher],
        ["resume", "sweep", "search.trials=5"],
    ):
        done = subprocess.run([*COMMAND, *command], capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stderr
    assert sorted(statuses()) == [("0", "finished"), ("1", "finished")]
    assert "tried every setting" in done.stderr


def test_every_trial_is_checked_before_the_first_starts(refused):
    assert "optimizer.lr must be above 0" in refused("-m", "optimizer.lr=0.1,0")
    assert "below 1, got 2" in refused("search=tpe", "optimizer.beta1=interval(0,2)")
    assert "Add search=tpe" in refused("-m", "optimizer.beta1=interval(0,0.9)")
    assert "not a setting of" in refused("-m", "optimizer=adam,adamw", "optimizer.momentum=0.9")
