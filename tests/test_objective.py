import keras
import numpy as np
import pytest
from sklearn import metrics

from tests.helpers import arrays, blobs, own

X, Y = blobs(300, classes=4)
NOISY_Y = np.where(np.arange(300) % 5, Y, 0)
STILL = (*own("linear"), "optimizer.lr=1e-30", "train.epochs=1")


def test_extra_metrics_equal_scikit_learns_and_can_be_monitored(train):
    data = arrays(x_train=X, y_train=Y, x_val=X, y_val=NOISY_Y)
    run = train(*data, "train.metrics=[auc,top_2_accuracy]", "train.monitor=val_f1")
    shares = run.model().predict(X, verbose=0)
    expected = {
        "val_f1": metrics.f1_score(NOISY_Y, shares.argmax(1), average="macro"),
        "val_auc": metrics.roc_auc_score(NOISY_Y, shares, multi_class="ovr"),
        "val_top_2_accuracy": metrics.top_k_accuracy_score(NOISY_Y, shares, k=2),
    }
    assert {k: run.summary["metrics"][k] for k in expected} == pytest.approx(expected, abs=1e-4)
    assert run.summary["metrics"]["val_f1"] == max(run.column("val_f1"))


def test_balanced_weights_and_focal_loss_equal_the_references(train):
    from sklearn.utils import compute_sample_weight

    data = arrays(x_train=X, y_train=NOISY_Y, x_val=X, y_val=Y)
    run = train(*data, *STILL, "train.class_weights=balanced", "train.loss=focal")
    loss = keras.losses.CategoricalFocalCrossentropy(alpha=1.0)
    shares, weights = run.model().predict(X, verbose=0), compute_sample_weight("balanced", NOISY_Y)
    assert run.column("loss") == pytest.approx(
        [float(loss(np.eye(4)[NOISY_Y], shares, weights))], 1e-4
    )
    assert run.column("val_loss") == pytest.approx([float(loss(np.eye(4)[Y], shares))], 1e-4)


@pytest.mark.parametrize("name", ["mse", "mae", "huber"])
def test_regression_losses_are_reported_in_the_targets_units(train, name):
    y = X[:, :1] * 3
    run = train(*arrays(x_train=X, y_train=y, x_val=X, y_val=y), *STILL, f"train.loss={name}")
    loss = keras.losses.Huber(float(y.std())) if name == "huber" else keras.losses.get(name)
    assert run.column("val_loss") == pytest.approx([np.mean(loss(y, run.model()(X)))], 1e-3)
