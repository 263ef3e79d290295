import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell import callbacks
from tests.helpers import DIGITS_STEPS, callback, own, read_csv

LINEAR = own("linear")


def scripted(accuracies, **more):
    shown = {key: str(v).replace(" ", "") for key, v in ({"accuracies": accuracies} | more).items()}
    return *LINEAR, f"train.epochs={len(accuracies)}", *callback("Scripted", **shown)


def test_early_stopping_scores_the_best_and_keeps_the_last(train):
    script = scripted([0.5, 0.7, 0.705, 0.6, 0.9])
    stopping = ["callbacks.early_stopping.patience=2", "callbacks.early_stopping.min_delta=0.01"]
    run = train(*script, *stopping)
    assert (run.summary["epochs"], run.summary["best_epoch"]) == (4, 3)
    assert "early stopping" in run.summary["stop_reason"]
    assert (run.weights("best") != run.weights("last")).any()
    last = train(*script, *stopping, "callbacks.early_stopping.restore_best_weights=false")
    assert last.summary["model"].endswith("last_model.keras")
    assert last.summary["metrics"] != run.summary["metrics"]


def test_nan_never_wins_and_a_tie_goes_to_the_lower_loss(train):
    run = train(*scripted(["nan", 0.5, 0.5, 0.5], losses=[0, 3, 2, 4]))
    assert run.summary["best_epoch"] == 3


def test_a_nan_loss_fails_the_run_and_keeps_the_best_model(train):
    run = train(*LINEAR, "train.epochs=5", *callback("Poison", epoch=3), status=1)
    assert (run.summary["status"], run.summary["best_epoch"]) == ("failed", 2)
    assert "NaN" in run.text and np.isfinite(run.weights("best")).all()


def test_plateau_multiplies_warm_up_and_logs_the_applied_rate(train):
    plateau = ["scheduler=plateau", "scheduler.patience=2", "scheduler.warmup=1"]
    run = train(*scripted([0.5] * 6), *plateau, "scheduler.min_lr=5e-5")
    expected = [1e-3 / DIGITS_STEPS, 1e-3, 1e-3, 1e-4, 1e-4, 5e-5]
    assert run.column("learning_rate") == pytest.approx(expected)
    steps, rates = run.scalars("learning_rate")
    assert steps == [1, 2, 3, 4, 5, 6] and rates == pytest.approx(expected)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 6), min_size=1, max_size=25), st.integers(0, 3), st.integers(0, 3))
def test_plateau_counts_as_keras_does(losses, patience, cooldown):
    model = keras.Sequential()
    model.compile(keras.optimizers.SGD(1.0))
    theirs = keras.callbacks.ReduceLROnPlateau(
        "val_loss", 0.5, patience, mode="min", min_delta=1.5, cooldown=cooldown, min_lr=0.1
    )
    theirs.set_model(model)
    theirs.on_train_begin()
    ours = callbacks.Plateau("val_loss", 0.5, patience, cooldown, 1.5, 0.1, 0)
    for epoch, loss in enumerate(losses):
        for judge in (ours, theirs):
            judge.on_epoch_end(epoch, {"val_loss": float(loss)})
        assert ours.scale == pytest.approx(float(model.optimizer.learning_rate.numpy()))


def test_a_patience_that_starves_plateau_is_pointed_out(train):
    run = train(*LINEAR, "scheduler=plateau", "callbacks.early_stopping.patience=5")
    assert "can never act" in run.text


def test_a_run_needs_no_optional_callback(train):
    run = train(
        *LINEAR, *(f"~callbacks.{n}" for n in ("checkpoint", "tensorboard", "early_stopping"))
    )
    assert run.summary["model"].endswith("last_model.keras") and len(run.column("loss")) == 2
    assert not (run.folder / "logs").exists() and any((run.folder / "checkpoints").iterdir())


def test_keras_own_callbacks_work_and_save_stock_layers(train):
    run = train(
        "train.precision=bfloat16",
        "+callbacks.log._target_=keras.callbacks.CSVLogger",
        "+callbacks.log.filename=log.csv",
        "+callbacks.save._target_=keras.callbacks.ModelCheckpoint",
        "+callbacks.save.filepath=own.keras",
    )
    assert [float(row["val_loss"]) for row in read_csv("log.csv")] == run.column("val_loss")
    saved = keras.saving.load_model("own.keras")
    assert not saved.compiled
    assert {layer.compute_dtype for layer in saved.get_layer("cnn").layers} == {"float32"}


def test_a_callback_that_needs_every_batch_gets_it_and_changes_nothing(train):
    run = train(*own("noisy"), *callback("Counter"))
    assert run.column("batches") == [DIGITS_STEPS, 2 * DIGITS_STEPS]
    np.testing.assert_array_equal(run.weights(), train(*own("noisy")).weights())


def test_a_callback_that_sets_the_rate_is_refused(train):
    assert "Use scheduler=custom" in train(*LINEAR, *callback("Meddler"), status=2).text


def test_an_added_callbacks_unknown_monitor_is_refused(refused):
    stopper = [
        "+callbacks.s._target_=keras.callbacks.EarlyStopping",
        "+callbacks.s.monitor=val_acc",
    ]
    assert "Did you mean 'val_accuracy'" in refused(*LINEAR, *stopper)
