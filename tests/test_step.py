"""What happens around the optimizer: scaling, clipping, accumulating, averaging and grouping."""

import keras
import numpy as np
import pytest

from stepwell.schema import OPTIONS
from tests import nets
from tests.helpers import arrays, blobs, ids, own

ONE_STEP = ("train.epochs=1", "train.batch_size=9999", "scheduler=constant")


def from_saved(net, shape, outputs):
    """Overrides that start from known weights, and those weights."""
    model = net(shape, outputs)
    model.save("start.keras")
    return ("model=custom", "model.path=start.keras"), model.get_weights()


def moves(run, start):
    return [
        after - before for after, before in zip(run.model("last").get_weights(), start, strict=True)
    ]


@pytest.mark.parametrize("optimizer", OPTIONS["optimizer"])
def test_a_loss_scale_of_1024_trains_as_1_does(train, optimizer):
    settings = [*ids(), *own("embedded"), f"optimizer={optimizer}", "train.clip_norm=0.05"]
    plain, scaled = (train(*settings, f"train.loss_scale={scale}") for scale in (1, 1024))
    np.testing.assert_allclose(scaled.weights(), plain.weights(), atol=1e-7)
    assert plain.column("loss")[1] < plain.column("loss")[0]
    assert set(scaled.scalars("loss_scale")[1]) == {1024}


@pytest.mark.parametrize("optimizer", ["adamw", "sgd_sparse"])
def test_four_accumulated_batches_equal_one_large_one(train, optimizer):
    settings = [*ids(300), *own("embedded"), f"optimizer={optimizer}", "train.ema=0.5"]
    large, small = train(*settings), train(*settings, "train.batch_size=32", "train.accumulate=4")
    np.testing.assert_allclose(small.weights(), large.weights(), atol=1e-6)
    np.testing.assert_array_equal(*(run.scalars("learning_rate_by_step") for run in (small, large)))


def test_steps_that_overflow_are_skipped_and_counted(train):
    x, y = blobs()
    data = [*arrays(x_train=x / 20, y_train=y), "data.normalize=none", "train.batch_size=8"]
    half = [*data, "model=mlp", "train.precision=float16"]
    run = train(*half)
    scales = run.scalars("loss_scale")[1]
    assert sum(run.column("skipped_steps")) == np.log2(scales[0] / scales[-1]) > 0
    assert np.isfinite(run.weights()).all()
    stuck = train(*half, "train.loss_scale=1e30", "train.epochs=9", status=1)
    assert "overflowed in 50 steps in a row" in stuck.text


def test_clipping_bounds_the_step_and_the_norm_is_logged(train):
    model, start = from_saved(nets.embedded, (4,), 2)
    settings = [*ids(), *model, *ONE_STEP, "optimizer=sgd", "optimizer.lr=1"]
    free, clipped = train(*settings), train(*settings, "train.clip_norm=0.001")
    sizes = [np.sqrt(sum(np.square(m).sum() for m in moves(run, start))) for run in (free, clipped)]
    assert sizes == pytest.approx([clipped.scalars("gradient_norm")[1][0], 0.001], rel=1e-3)


def test_ema_is_the_bias_corrected_average_of_the_steps(train):
    settings = [*own("linear"), *ONE_STEP, "optimizer.lr=0.1"]
    first, second = (train(*settings, f"train.epochs={n}").weights() for n in (1, 2))
    averaged = train(*settings, "train.epochs=2", "train.ema=0.5").weights()
    np.testing.assert_allclose(averaged, (0.25 * first + 0.5 * second) / 0.75, atol=1e-6)


def test_label_smoothing_gives_keras_loss(train):
    x, y = blobs()
    model, (kernel, bias) = from_saved(nets.linear, (3,), 3)
    data = [*arrays(x_train=x / 100, y_train=y), "data.normalize=none", "data.val_split=0"]
    run = train(*data, *model, *ONE_STEP, "train.label_smoothing=0.2")
    loss = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.2)
    assert run.column("loss") == pytest.approx(
        [float(loss(np.eye(3)[y], x / 100 @ kernel + bias))], 1e-5
    )


def test_tables_and_patterns_have_their_own_rates(train):
    model, start = from_saved(lambda *a: nets.embedded(*a, count=60), (4,), 2)
    rates = ["optimizer.lr=0.01", "optimizer.sparse.lr=0.2", "+optimizer.lr_multipliers.bias=0.1"]
    run = train(*ids(), *model, *ONE_STEP, "optimizer=adam_sparse", *rates)
    table, kernel, bias = moves(run, start)
    assert [np.abs(move).max() for move in (table, kernel, bias)] == pytest.approx(
        [0.2, 0.01, 0.001], 0.01
    )
    assert not table[50:].any()
    assert run.scalars("sparse_learning_rate")[1] == pytest.approx([0.2])


def test_biases_are_spared_weight_decay_unless_asked(train):
    model = nets.linear((8, 8, 1), 10)
    model.set_weights([np.ones_like(weight) for weight in model.get_weights()])
    model.save("ones.keras")
    settings = ["model=custom", "model.path=ones.keras", *ONE_STEP, "optimizer.weight_decay=500"]
    for no_decay, expected in (([], [0.5, 1]), (["optimizer.no_decay=[]"], [0.5, 0.5])):
        weights = train(*settings, *no_decay).model().get_weights()
        assert [weight.mean() for weight in weights] == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("+optimizer.lr_multipliers.kernal=2", "Did you mean 'kernel'"),
        ("optimizer=keras optimizer.class_name=Lyon", "Did you mean 'Lion'"),
        ("optimizer=keras +optimizer.args.roh=0.5", "Did you mean 'rho'"),
        ("optimizer=keras +optimizer.args.use_ema=true", "Set train.ema"),
    ],
)
def test_what_would_have_no_effect_is_refused(refused, overrides, message):
    assert message in refused(*own("linear"), *overrides.split())


def test_lr_auto_trains_from_untouched_weights_at_the_suggested_rate(stepwell, train):
    quick = ["train.precision=float32", "train.threads=1"]
    suggested = stepwell("find-lr", *own("noisy"), *quick, "-o", "test.png").out.split()[-1]
    auto = train(*own("noisy"), "optimizer.lr=auto")
    assert f"optimizer.lr={auto.config['optimizer']['lr']:g}" == suggested
    assert 1e-3 < auto.config["optimizer"]["lr"] < 0.3
    np.testing.assert_array_equal(auto.weights(), train(*own("noisy"), suggested).weights())


def test_training_false_holds_for_its_own_layer_alone(train):
    core = train(*own("on_a_base")).model().layers[-2]
    assert not np.any(core.get_layer("base").get_layer("norm").moving_mean)
    assert np.any(core.get_layer("norm").moving_mean)
