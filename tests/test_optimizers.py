import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

from stepwell import kernels, optimizers

BOTH = (False, True)
ADAMS = [
    (name, {"amsgrad": amsgrad, "maximize": maximize, "weight_decay": decay})
    for name, amsgrad, maximize, decay in itertools.product(("Adam", "AdamW"), BOTH, BOTH, (0, 0.1))
]
SGDS = [
    ("SGD", momentum | {"maximize": maximize, "weight_decay": decay})
    for momentum in (
        {},
        {"momentum": 0.9},
        {"momentum": 0.9, "dampening": 0.3},
        {"momentum": 0.9, "nesterov": True},
    )
    for maximize, decay in itertools.product(BOTH, (0, 0.1))
]


def descend(optimizer, start, gradients, rates, compiles=False):
    weight = keras.Variable(start)
    optimizer.build([weight])

    @tf.function(autograph=False)
    def step(gradient):
        with kernels.allowed(compiles):
            optimizer.apply([gradient], [weight])

    for gradient, rate in zip(gradients, rates, strict=True):
        optimizer.learning_rate = rate
        step(gradient)
    return weight.numpy()


def descend_in_torch(name, flags, start, gradients, rates):
    torch = pytest.importorskip("torch")
    weight = torch.nn.Parameter(torch.tensor(start))
    optimizer = getattr(torch.optim, name)([weight], **flags)
    for gradient, rate in zip(gradients, rates, strict=True):
        optimizer.param_groups[0]["lr"] = rate
        weight.grad = torch.tensor(tf.convert_to_tensor(gradient).numpy())
        optimizer.step()
    return weight.detach().numpy()


def problem(steps=100, shape=(9, 6)):
    random = np.random.default_rng(0)
    sizes = np.logspace(-8, 0, shape[0])[:, None]
    gradients = (random.normal(size=(steps, *shape)) * sizes).astype(np.float32)
    rates = [0.01 * 0.1 ** (t // 40) * min(1, (t + 1) / 5) for t in range(steps)]
    return random.normal(size=shape).astype(np.float32), list(map(tf.constant, gradients)), rates


def sparse_problem(table_rows=9, stride=1):
    start, gradients, rates = problem(30)
    start = np.resize(start, (table_rows, 6))
    rows = np.random.default_rng(0).integers(0, 9, (30, 9)) * stride
    shape = tf.constant(start.shape)
    pairs = zip(gradients, rows, strict=True)
    return start, [tf.IndexedSlices(g, tf.constant(r), shape) for g, r in pairs], rates


@pytest.mark.parametrize(("name", "flags"), ADAMS + SGDS, ids=str)
def test_every_flag_combination_follows_pytorch(name, flags):
    for work in (problem(), sparse_problem()):
        ours = descend(getattr(optimizers, name)(**flags), *work)
        np.testing.assert_allclose(ours, descend_in_torch(name, flags, *work), rtol=0, atol=1e-5)


@pytest.mark.parametrize(("name", "flags"), [*ADAMS[:2], *ADAMS[8:13]], ids=str)
def test_large_weights_follow_pytorch_in_the_compiled_step(name, flags):
    for work in (sparse_problem(table_rows=1001, stride=125), problem(30, (67, 67))):
        ours = descend(getattr(optimizers, name)(**flags), *work, compiles=True)
        np.testing.assert_allclose(ours, descend_in_torch(name, flags, *work), rtol=0, atol=1e-5)


@pytest.mark.parametrize("nesterov", BOTH)
def test_muon_follows_pytorch(nesterov):
    start, _, rates = problem(10, (12, 20))
    gradients = list(tf.random.stateless_normal((10, 12, 20), (0, 0)))
    flags = {"nesterov": nesterov, "weight_decay": 0.1}
    ours = descend(optimizers.Muon(**flags), start, gradients, rates)
    flags["adjust_lr_fn"] = "match_rms_adamw"
    theirs = descend_in_torch("Muon", flags, start, gradients, rates)
    # PyTorch orthogonalises in bfloat16.
    assert np.linalg.norm(ours - theirs) < 0.03 * np.linalg.norm(theirs - start)


@pytest.mark.parametrize(("amsgrad", "maximize"), list(itertools.product(BOTH, BOTH)))
def test_one_adamw_step_from_random_moments_matches_the_rule(amsgrad, maximize):
    random = np.random.default_rng(1)
    w, g, m = random.normal(size=(3, 20_000)).astype(np.float32)
    v, largest = random.uniform(0.01, 1, (2, 20_000)).astype(np.float32)
    weight = keras.Variable(w)
    optimizer = optimizers.AdamW(0.01, 0.8, 0.99, 1e-3, 0.1, amsgrad, maximize)
    optimizer.build([weight])
    optimizer.iterations.assign(6)
    for slot, value in zip(optimizer.variables[2:], (m, v, largest), strict=False):
        slot.assign(value)
    optimizer.apply([tf.constant(g)], [weight])
    g = -g if maximize else g
    m, v = 0.8 * m + 0.2 * g, 0.99 * v + 0.01 * g**2
    v = np.maximum(v, largest) if amsgrad else v
    step = 0.01 * (m / (1 - 0.8**7)) / (np.sqrt(v / (1 - 0.99**7)) + 1e-3)
    np.testing.assert_allclose(weight.numpy(), w * (1 - 0.01 * 0.1) - step, atol=1e-6)


def test_sparse_adamw_sums_repeats_and_touches_only_the_rows_seen():
    def rows(*numbers):
        return tf.IndexedSlices(
            tf.ones((len(numbers), 2)), tf.constant(numbers), tf.constant([3, 2])
        )

    start = np.ones((3, 2), np.float32)
    found = descend(
        optimizers.SparseAdamW(weight_decay=1), start, [rows(*[0] * 64), rows(1)], [0.01] * 2
    )
    assert found[0] == pytest.approx(0.99 - 0.01) and found[1, 0] < 0.99 and found[2, 0] == 1


def test_sparse_adamw_equals_adamw_when_every_row_is_seen():
    start, gradients, rates = problem(20)
    sliced = [tf.IndexedSlices(g, tf.range(9), tf.constant(start.shape)) for g in gradients]
    ours = descend(optimizers.SparseAdamW(amsgrad=True), start, sliced, rates)
    flags = {"amsgrad": True}
    np.testing.assert_allclose(
        ours, descend_in_torch("AdamW", flags, start, gradients, rates), atol=1e-5
    )


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("AdamW", {"amsgrad": True}),
        ("Adam", {}),
        ("SGD", {"momentum": 0.9}),
        ("Muon", {}),
        ("SparseAdamW", {}),
    ],
)
def test_optimizers_work_in_plain_keras_and_survive_a_reload(name, flags):
    x = np.random.default_rng(0).integers(0, 9, (32, 2))
    body = [keras.layers.Embedding(9, 3), keras.layers.Flatten(), keras.layers.Dense(2)]
    model = keras.Sequential([keras.Input((2,), dtype="int32"), *body])
    optimizer = getattr(optimizers, name)(0.05, weight_decay=0.5, **flags)
    optimizer.exclude_from_weight_decay([body[2].kernel])
    model.compile(optimizer, "mse")
    model.fit(x, x, verbose=0)
    model.save("model.keras")
    reloaded = keras.saving.load_model("model.keras")
    for some in (model, reloaded):
        some.fit(x, x, epochs=3, shuffle=False, verbose=0)
    for found, expected in zip(reloaded.get_weights(), model.get_weights(), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "arguments", [{"learning_rate": 0}, {"momentum": 1}, {"weight_decay": -1}, {"nesterov": True}]
)
def test_arguments_out_of_range_are_refused(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        optimizers.SGD(**arguments)


def test_whole_numbers_are_accepted():
    assert descend(optimizers.SGD(1, momentum=0), np.ones(1, np.float32), [tf.ones(1)], [1]) == 0
