import gzip
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell import data
from stepwell.config.job import Composer
from stepwell.data.splits import pick_evenly
from tests.helpers import arrays, blobs, write


def load(*overrides):
    return data.load(Composer().job(overrides).settings.data)


def write_idx(name, array):
    Path("idx").mkdir(exist_ok=True)
    content = (
        bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
    )
    Path("idx", name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)


def test_validation_comes_from_the_training_files_never_the_test_files(refused):
    images = np.arange(60, dtype=np.uint8).repeat(16).reshape(60, 4, 4)
    labels = np.arange(60, dtype=np.uint8) % 3
    for name, rows in (("train", slice(40)), ("t10k", slice(40, 60))):
        write_idx(f"{name}-images-idx3-ubyte.gz", images[rows])
        write_idx(f"{name}-labels.idx1-ubyte", labels[rows])
    splits = load("data=idx", "data.path=idx").splits
    seen = {name: sorted(split.x[:, 0, 0, 0]) for name, split in splits.items()}
    assert sorted(seen["train"] + seen["val"]) == list(range(40)) and len(seen["val"]) == 4
    assert seen["test"] == list(range(40, 60))
    Path("idx/train-labels.idx1-ubyte").write_bytes(b"\0\0\x08\x01\0\0\0\x28abc")
    assert "cut short" in refused("data=idx", "data.path=idx")


def test_keras_datasets_are_read_through_keras(monkeypatch):
    import keras

    x = np.zeros((30, 28, 28), np.uint8)
    y = np.arange(30) % 10
    monkeypatch.setattr(keras.datasets.fashion_mnist, "load_data", lambda: ((x, y), (x, y)))
    dataset = load("data=fashion_mnist")
    assert dataset.input_shape == (28, 28, 1) and dataset.classes[9] == "Ankle boot"


def test_the_split_follows_split_seed_alone():
    first = load().fingerprint()
    assert load("seed=1").fingerprint() == first != load("data.split_seed=1").fingerprint()


@settings(deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 60), min_size=2, max_size=6), st.floats(0.05, 0.5))
def test_held_out_rows_are_in_proportion_and_spare_a_row_of_each_class(sizes, share):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    spare = np.array(sizes) - 1
    count = int(share * spare.sum())
    picked = pick_evenly(labels, count, np.random.default_rng(0))
    taken = np.bincount(labels[picked], minlength=len(sizes))
    assert len(set(picked)) == count and (taken <= spare).all()
    assert (np.abs(taken - spare * count / max(spare.sum(), 1)) <= 1).all()


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (np.arange(60) % 3 + 1, ["1", "2", "3"]),
        (np.array(["b", "a"] * 30), ["a", "b"]),
        (np.eye(2)[np.arange(60) % 2], ["0", "1"]),
        (np.linspace(0, 1, 60), None),
        (np.arange(60) * 7, None),
    ],
)
def test_the_task_follows_from_the_targets(y, classes):
    assert load(*arrays(X_train=np.zeros((60, 2)), Y_train=y)).classes == classes


X, Y = blobs(30)


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"x_train": X, "labels": Y}, "no array 'y_train'"),
        ({"x_train": X, "y_train": Y[1:]}, "same number of rows"),
        ({"x_train": np.where(X[4, 1] == X, np.nan, X), "y_train": Y}, "first in row 4"),
        ({"x_train": X, "y_train": Y.astype(object)}, "not Python objects"),
        ({"x_train": X, "y_train": Y, "x_val": X, "y_val": Y + 1}, "has the class '3'"),
        ({"x_train": X, "y_train": 0 * Y}, "1 class"),
    ],
)
def test_faulty_arrays_are_explained(refused, named, message):
    assert message in refused(*arrays(**named))


def test_a_function_may_return_arrays_or_datasets(train, refused):
    write(
        "loader.py",
        """
        import tensorflow as tf
        from tests.helpers import blobs

        def load(form):
            rows = tf.data.Dataset.from_tensor_slices(blobs())
            forms = {"arrays": blobs(), "rows": rows, "batches": rows.batch(7)}
            return {"train": forms.get(form, rows.repeat()), "validation": blobs(seed=1)}
        """,
    )
    settings = ["data=custom", "data.path=loader.py:load"]
    first, *others = (
        train(*settings, f"+data.args.form={form}") for form in ("arrays", "rows", "batches")
    )
    for other in others:
        np.testing.assert_array_equal(other.weights(), first.weights())
    assert "never ends" in refused(*settings, "+data.args.form=endless")
