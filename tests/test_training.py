import re
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from sklearn.datasets import load_digits

import stepwell as package
from stepwell.engine import tuning
from tests.helpers import DIGITS_STEPS, ROOT, Run, arrays, blobs, callback, own, python


def digits():
    x, y = load_digits(return_X_y=True)
    return x.reshape(-1, 8, 8, 1).astype(np.uint8), y


def test_the_default_run_is_quiet_and_reaches_97_percent():
    done = subprocess.run([sys.executable, ROOT / "train.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    run = Run(next(Path("outputs").glob("*/*")))
    assert run.summary["metrics"]["val_accuracy"] >= 0.97
    assert run.column("val_accuracy")[1] > 0.9, "batch norm's statistics lag"
    assert "\x1b" not in done.stdout and "tensorboard --logdir outputs/" in done.stdout
    assert "auto" not in (run.folder / "config.yaml").read_text()
    assert (run.folder / ".hydra/overrides.yaml").exists()


@pytest.mark.parametrize(
    "settings", ["model=cnn train.precision=bfloat16 train.ema=0.9", "model=resnet model.depth=8"]
)
def test_plain_keras_gets_the_reported_score_from_the_saved_model(train, settings):
    x, y = digits()
    data = arrays(x_train=x[:1200], y_train=y[:1200], x_test=x[1200:], y_test=y[1200:])
    run = train(*data, *settings.split())
    printed = python(
        """
        import sys
        sys.modules["stepwell"] = None
        import keras, numpy as np
        model, data = keras.saving.load_model(sys.argv[1]), np.load("data.npz")
        chances = model.predict(data["x_test"], verbose=0)
        right = chances[np.arange(len(chances)), data["y_test"]]
        print(np.mean(chances.argmax(1) == data["y_test"]), -np.log(right).mean())
        """,
        run.folder / "saved_models/best_model.keras",
    )
    scores = run.summary["metrics"]
    assert list(map(float, printed.split())) == pytest.approx(
        [scores["test_accuracy"], scores["test_loss"]], abs=1e-5
    )
    assert scores["val_loss"] == run.column("val_loss")[run.summary["best_epoch"] - 1]


def test_training_equals_plain_keras_with_a_regulariser(train):
    x, y = blobs(60)
    x = (x - 500) / 100
    from tests import nets

    reference = nets.regularised((3,), 3)
    reference.save("start.keras")
    run = train(
        *arrays(x_train=x, y_train=y),
        *["model=custom", "model.path=start.keras", "data.normalize=none", "data.val_split=0"],
        *["optimizer=sgd", "optimizer.lr=0.5", "scheduler=constant", "train.epochs=4"],
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    reference.compile(keras.optimizers.SGD(0.5), loss)
    history = reference.fit(x, y, batch_size=60, epochs=4, verbose=0).history
    assert run.column("loss") == pytest.approx(history["loss"], rel=1e-5)
    expected = np.concatenate([np.ravel(w) for w in reference.get_weights()])
    np.testing.assert_allclose(run.weights(), expected, atol=1e-6)


def test_each_row_is_seen_once_an_epoch_in_a_new_order(train):
    Path("spy.py").write_text("""
import keras, tensorflow as tf
def note(rows):
    with open("seen", "a") as seen:
        print(*rows[:, 0].astype(int), file=seen)
class Spy(keras.layers.Layer):
    def call(self, x, training=False):
        if training:
            tf.numpy_function(note, [x], [])
        return x
def build(shape, outputs):
    return keras.Sequential([keras.Input(shape), Spy(), keras.layers.Dense(outputs)])
""")
    data = arrays(x_train=np.arange(50.0), y_train=np.arange(50) % 2)
    settings = ["data.normalize=none", "data.val_split=0", "train.batch_size=8"]
    train(*data, "model=custom", "model.path=spy.py:build", *settings)
    batches = [line.split() for line in Path("seen").read_text().splitlines()]
    assert [len(batch) for batch in batches] == [8, 8, 8, 8, 8, 8, 2] * 2
    first, second = np.concatenate(batches).astype(int).reshape(2, 50).tolist()
    assert sorted(first) == sorted(second) == list(range(50)) and first != second


def test_regression_is_saved_and_reported_in_the_targets_units(train):
    x = np.random.default_rng(0).normal(size=(400, 2))
    y = 1e5 + 2e4 * x[:, 0]
    data = arrays(x_train=x[:300], y_train=y[:300], x_test=x[300:], y_test=y[300:])
    run = train(*data, *own("linear"), "optimizer.lr=0.1", "train.epochs=40")
    errors = run.model().predict(x[300:], verbose=0)[:, 0] - y[300:]
    assert np.abs(errors).mean() < 1000
    assert run.summary["metrics"]["test_mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-3)
    assert run.config["train"]["monitor"] == "val_loss"


@pytest.mark.parametrize(
    "model", [["model=mobilenet", "model.width_multiplier=0.1"], own("subclassed")]
)
def test_models_learn_and_reload(train, model):
    run = train(*model, "optimizer.lr=0.01")
    assert run.column("loss")[1] < run.column("loss")[0]
    assert run.model().predict(digits()[0][:3], verbose=0).sum() == pytest.approx(3, abs=1e-4)


def test_nothing_is_scaled_or_squashed_twice(train):
    run = train(*own("complete"))
    assert "raw values" in run.text and "not squashed again" in run.text
    x = digits()[0][:5]
    kernel, bias = run.model().get_weights()
    expected = keras.ops.softmax(x.reshape(5, -1) / 16 @ kernel + bias)
    np.testing.assert_allclose(run.model().predict(x, verbose=0), expected, atol=1e-6)


def test_normalisation_is_fitted_on_training_rows_only(train):
    x, y = blobs()
    data = arrays(x_train=x, y_train=y, x_val=x + 1000, y_val=y)
    ours = train(*data, *own("linear")).model().get_layer("stepwell_normalize")
    theirs = train(*data, *own("unadapted")).model().layers[1].get_layer("own")
    for layer in (ours, theirs):
        np.testing.assert_allclose(np.ravel(layer.mean), x.mean(axis=0), rtol=1e-5)


def test_one_output_serves_two_classes(train):
    x, y = blobs(classes=2)
    run = train(
        *arrays(x_train=x, y_train=y), *own("one_output"), "optimizer.lr=0.5", "train.epochs=9"
    )
    assert ((run.model().predict(x, verbose=0)[:, 0] > 0.5) == y).mean() > 0.95


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (own("seven_outputs"), r"outputs of shape \(7,\).* 10 classes"),
        (own("wrong_input"), r"\(28, 28, 1\).*\(8, 8, 1\)"),
        (own("own_step"), "its own train_step"),
        (own("smal"), "Did you mean 'small'"),
        ((*own("small"), "+model.args.widht=3"), "Did you mean 'width'"),
        ((*own("embedded"), "+model.args.count=3"), "values from 0 to 16"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(refused, overrides, message):
    assert re.search(message, refused(*overrides))


def test_a_run_does_not_depend_on_what_ran_before(train):
    first = train(*own("noisy"))
    leaky = train(*own("mixed"), "train.threads=2", "train.precision=bfloat16")
    assert keras.config.dtype_policy().name == "float32"
    assert {layer.compute_dtype for layer in leaky.model().layers[2].layers} == {"float32"}
    np.testing.assert_array_equal(train(*own("noisy")).weights(), first.weights())


def test_auto_is_measured_once_recorded_and_changes_no_result(train, monkeypatch):
    auto = [*own("noisy"), "train.precision=auto", "train.threads=auto"]
    assert "too short a run to measure" in train(*auto).text
    monkeypatch.setattr(tuning, "LIKELY_GAIN", 1e9)
    measured = train(*auto)
    assert "measured as the fastest" in measured.text and "remembered" in train(*auto).text
    chosen = [f"train.{key}={measured.config['train'][key]}" for key in ("precision", "threads")]
    np.testing.assert_array_equal(train(*own("noisy"), *chosen).weights(), measured.weights())


def test_train_from_python_returns_the_summary():
    summary = package.train(["model=mlp", "train.epochs=1", *callback("Counter")])
    run = Run(next(Path("outputs").glob("*/*")))
    assert summary == run.summary and summary["status"] == "finished"
    assert run.column("batches") == [DIGITS_STEPS]


def test_a_transformer_trains_alike_in_bfloat16(train):
    exact, rounded = (
        train(*own("transformer"), f"train.precision={p}") for p in ("float32", "bfloat16")
    )
    assert rounded.column("loss") == pytest.approx(exact.column("loss"), rel=0.02)
