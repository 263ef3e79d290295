"""Keeping the outputs of a model's frozen start, against working them out at every step."""

import keras
import numpy as np
import pytest
from keras import layers

from stepwell.config.job import Composer
from stepwell.engine import training
from stepwell.engine.frozen import find_frozen_start
from stepwell.engine.plan import make_plan
from tests.helpers import assert_same_result, load, write

IDLE_CALLBACK = "+callbacks.idle._target_=keras.callbacks.History"


class Centred(keras.Layer):
    def call(self, x):
        return x - keras.ops.mean(x, axis=0)


def conv(name, **arguments):
    return layers.Conv2D(48, 3, padding="same", trainable=False, name=name, **arguments)


MIDDLES = {
    "nothing": lambda x, early: x,
    "dropout": lambda x, early: conv("late")(layers.Dropout(0.5, name="dropout")(x)),
    "statistics": lambda x, early: layers.BatchNormalization(center=False, scale=False)(x),
    "shortcut": lambda x, early: conv("late")(x) + layers.Dense(48)(early),
    "penalty": lambda x, early: conv("late", activity_regularizer="l2")(x),
    "fork": lambda x, early: layers.Dropout(0.5)(x) * layers.Dense(48)(x),
    "batch": lambda x, early: Centred()(x),
}


def build(shape, outputs, middle="nothing"):
    inputs = keras.Input(shape)
    x = layers.BatchNormalization(trainable=False)(conv("first")(inputs))
    early = conv("early", activation="relu")(conv("second")(x))
    x = layers.AveragePooling2D(2, name="pool")(MIDDLES[middle](conv("third")(early), early))
    x = layers.Flatten()(layers.Conv2D(4, 1)(x))
    return keras.Model(inputs, layers.Dense(outputs)(x))


NET = ("model=custom", "model.path=tests.test_frozen.build", "data.val_split=0.8")


@pytest.mark.parametrize(
    ("middle", "in_training", "in_scoring"),
    [
        ("nothing", "pool", "pool"),
        ("dropout", "third", "pool"),
        ("statistics", "third", "third"),
        ("shortcut", "early", "early"),
        ("penalty", "late", "late"),
        ("fork", "third", "third"),
        ("batch", None, None),
    ],
)
def test_the_start_ends_before_anything_that_can_change(middle, in_training, in_scoring):
    settings = Composer().job([*NET, f"+model.args.middle={middle}", "train.epochs=1"]).settings
    with training.built(make_plan(settings, load(*NET))) as (network, _):
        starts = [find_frozen_start(network, mode) for mode in (True, False)]
    assert [start and start.last.layer.name for start in starts] == [in_training, in_scoring]


def test_training_on_kept_outputs_is_the_same_and_resumes_exactly(stepwell, train):
    settings = [*NET, "+model.args.middle=dropout", "optimizer=sgd", "scheduler=constant"]
    kept, plain = train(*settings), train(*settings, IDLE_CALLBACK)
    np.testing.assert_allclose(kept.weights(), plain.weights(), atol=1e-6)
    assert kept.summary["metrics"] == pytest.approx(plain.summary["metrics"], 1e-5)
    resumed = train(*settings, "train.epochs=1")
    stepwell("resume", resumed, "train.epochs=2")
    assert_same_result(resumed, kept)


def test_a_cache_folder_that_cannot_be_written_only_costs_time(train, monkeypatch):
    monkeypatch.setenv("STEPWELL_CACHE_DIR", f"{write('a file', '')}/cache")
    assert train(*NET, "train.epochs=1").summary["status"] == "finished"
