import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

from stepwell.run_folder import RunFolder
from tests.helpers import (
    COMMAND,
    DIGITS_STEPS,
    Run,
    arrays,
    assert_same_result,
    blobs,
    callback,
    own,
    python,
)

LINEAR = own("linear")
EVERYTHING = (
    *own("noisy"),
    *("scheduler=plateau", "scheduler.patience=1", "scheduler.min_delta=0.3", "train.epochs=5"),
    *("train.ema=0.9", "train.loss_scale=dynamic", "train.deterministic=true"),
    *callback("Counter"),
)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_two_runs_of_one_config_give_identical_weights(stepwell, train, precision):
    first = train("train.threads=2", f"train.precision={precision}")
    command = [*COMMAND, "train", f"experiment={first}/config.yaml", "hydra.run.dir=again"]
    subprocess.run(command, check=True, capture_output=True)
    assert_same_result(first, Run(Path("again")))


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_signal_saves_and_the_moved_run_resumes_exactly(
    stepwell, train, monkeypatch, name, status
):
    signal = [f"+callbacks.signal.name={name}", *callback("Signal", epoch=3)]
    run = train(*EVERYTHING, *signal, status=status)
    assert "stepwell resume run0" in run.text and run.summary["status"] == "interrupted"
    whole = train(*EVERYTHING, *signal)
    assert len(set(whole.column("learning_rate"))) > 2
    Path("elsewhere").mkdir()
    moved = Run(run.folder.rename(run.folder.parent / "moved"))
    monkeypatch.chdir("elsewhere")
    assert "epoch 3, at step 6" in stepwell("resume", moved).out
    assert_same_result(moved, whole)


def test_epochs_that_went_without_a_slow_checkpoint_are_trained_again(stepwell, train, monkeypatch):
    settings = (*own("noisy"), "train.epochs=5")
    whole = train(*settings)
    monkeypatch.setattr("stepwell.engine.loop.QUICK_SAVE", 0)
    monkeypatch.setattr("stepwell.engine.loop.LARGEST_SHARE_FOR_SAVING", 1e-9)
    run = train(*settings, *callback("Poison", epoch=4), status=1)
    assert len(run.column("loss")) == 3 and "saved up to epoch 1 is intact" in run.text
    assert "Resuming in epoch 2" in stepwell("resume", run, "callbacks.poison.epoch=0").out
    assert_same_result(run, whole)
    assert "Resuming in epoch 6" in stepwell("resume", run, "train.epochs=6").out


def test_a_second_ctrl_c_quits_at_once_and_the_run_does_not_show_as_running():
    twice = ["+callbacks.signal.name=SIGINT", *callback("Signal", times=2)]
    done = subprocess.run(
        [*COMMAND, "train", *LINEAR, *twice, "hydra.run.dir=run"], capture_output=True
    )
    assert done.returncode == 130 and b"Saved" not in done.stderr
    assert RunFolder(Path("run")).read_summary()["status"] == "interrupted"


def test_a_requeued_job_goes_on_until_it_is_done(train):
    whole = train(*own("noisy"))
    for _ in range(3):
        train(*own("noisy"), "train.time_limit=0.001s", folder="job", status=75)
    assert_same_result(train(*own("noisy"), folder="job"), whole)
    before = contents("job")
    assert "has finished" in train(*own("noisy"), folder="job").text
    other = train(*own("noisy"), "seed=1", folder="job", status=2)
    assert "seed from 0 to 1" in other.text and contents("job") == before


def test_a_damaged_checkpoint_gives_way_to_the_one_before(stepwell, train):
    signal = [*EVERYTHING, "+callbacks.signal.name=SIGTERM", *callback("Signal", epoch=4)]
    run = train(*signal, status=143)
    kept = sorted((run.folder / "checkpoints").iterdir())
    assert len(kept) == 2
    os.truncate(kept[-1], 1000)
    assert "is damaged. Using the one before" in stepwell("resume", run).err
    assert_same_result(run, train(*signal))


def test_extending_keeps_warm_up_and_hold_and_records_changes(stepwell, train):
    run = train(*LINEAR, "train.epochs=4", "scheduler.warmup=25%")
    text = stepwell("resume", run, "train.epochs=8", "optimizer.lr=0.002").out
    assert "The rate was" in text and run.column("epoch") == list(range(1, 9))
    assert run.config["scheduler"]["warmup"] == f"{DIGITS_STEPS}steps"
    p = (4 * DIGITS_STEPS - 18) / (8 * DIGITS_STEPS - 18)
    assert run.column("learning_rate")[4] == pytest.approx(0.001 * (1 + np.cos(np.pi * p)), 1e-4)
    assert run.summary["resumes"][0]["changes"]["optimizer.lr"] == [0.001, 0.002]


def test_an_early_stopped_run_gets_fresh_patience_and_goes_on_from_its_last_weights(
    stepwell, train
):
    settings = [*LINEAR, "scheduler=constant", "train.epochs=20"]
    stopping = ["callbacks.early_stopping.patience=2", "callbacks.early_stopping.min_delta=1"]
    run = train(*settings, *stopping)
    assert run.summary["epochs"] == 3
    stepwell("resume", run, "train.epochs=30")
    np.testing.assert_array_equal(run.weights(), train(*settings, "train.epochs=5").weights())


def test_what_cannot_apply_is_refused_and_nothing_changes(stepwell, train):
    x, y = blobs()
    run = train(*arrays(x_train=x, y_train=y), *LINEAR)
    before = contents(run.folder)
    assert "model.name from 'custom' to 'mlp'" in stepwell("resume", run, "model=mlp", status=2).err
    assert "reached epoch 2" in stepwell("resume", run, "train.epochs=1", status=2).err
    arrays(x_train=x + 1, y_train=y)
    assert "The data has changed" in stepwell("resume", run, "train.epochs=4", status=2).err
    assert contents(run.folder) == before


def test_last_is_the_newest_run(stepwell):
    for seed in (1, 2):
        stepwell("train", *LINEAR, "train.epochs=1", f"seed={seed}")
    stepwell("resume", "last", "train.epochs=2")
    runs = [Run(folder) for folder in Path("outputs").glob("*/*")]
    assert {run.config["seed"]: run.summary["epochs"] for run in runs} == {1: 1, 2: 2}


def test_two_processes_cannot_write_one_folder(stepwell, train):
    run = train(*LINEAR)
    with RunFolder(run.folder).locked():
        assert "Another process" in stepwell("resume", run, "train.epochs=3", status=2).err


def test_other_files_are_never_overwritten(train):
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text("precious")
    assert "would overwrite" in train(*LINEAR, folder="mine", status=2).text
    assert "Cannot write" in train(*LINEAR, folder="mine/config.yaml/run", status=2).text
    assert contents("mine") == {Path("mine/config.yaml"): b"precious"}


def test_a_failed_write_is_explained_and_spares_what_was_saved(stepwell, train):
    settings = [*own("noisy"), "scheduler=constant"]
    run = train(*settings)
    printed = python(
        """
        import resource, sys
        from stepwell import cli, startup
        startup.load_tensorflow()
        sys.stderr = sys.stdout
        resource.setrlimit(resource.RLIMIT_FSIZE, (15_000, 15_000))
        print(cli.main(["resume", sys.argv[1], "train.epochs=4"]))
        """,
        run,
    )
    assert "Cannot write" in printed and printed.endswith("1\n") and "Traceback" not in printed
    stepwell("resume", run)
    assert_same_result(run, train(*settings, "train.epochs=4"))


def test_too_little_memory_is_explained(train):
    assert "not enough memory" in train(*own("huge"), status=1).text


def test_a_run_folder_holds_no_secret_and_no_pickle(train, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    run = train(*LINEAR, *callback("Recorder", token="${oc.env:TOKEN}"))
    assert "hunter2" in Path("arguments.json").read_text()
    for path, content in contents(run.folder).items():
        assert b"hunter2" not in content, path
        if zipfile.is_zipfile(path) and path.suffix == ".npz":
            assert all(array.dtype != object for array in np.load(path).values())
    assert run.summary["versions"]["keras"] and len(run.summary["data"]["fingerprint"]) == 64


def test_a_newer_format_is_refused(stepwell, train):
    run = train(*LINEAR)
    (run.folder / "summary.json").write_text(json.dumps(run.summary | {"format_version": 99}))
    shutil.rmtree(run.folder / "checkpoints")
    assert "Upgrade stepwell" in stepwell("resume", run, status=2).err
