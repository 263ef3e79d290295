"""The data sets that libraries bring."""

import numpy as np

from stepwell import startup
from stepwell.data.arrays import from_arrays
from stepwell.data.dataset import Dataset, Split
from stepwell.errors import InputError, describe
from stepwell.schema.data import NamedData

TRAINING_ROWS = {"mnist": 60_000, "fashion_mnist": 60_000, "cifar10": 50_000, "cifar100": 50_000}
CLASS_NAMES = {
    "fashion_mnist": "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot",
    "cifar10": "airplane,automobile,bird,cat,deer,dog,frog,horse,ship,truck",
}


def read_named(settings: NamedData) -> Dataset:
    splits = _digits() if settings.name == "digits" else _from_keras(settings.name)
    names = CLASS_NAMES[settings.name].split(",") if settings.name in CLASS_NAMES else None
    return from_arrays(splits, settings, "classification", names)


def _digits() -> dict[str, Split]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    return {"train": Split(digits.images[..., None].astype(np.uint8), digits.target)}


def _from_keras(name: str) -> dict[str, Split]:
    startup.load_tensorflow()
    import keras

    try:
        train, test = getattr(keras.datasets, name).load_data()
    except Exception as error:  # Keras raises a bare Exception when a download fails.
        raise InputError(
            f"data={name} could not be downloaded. {describe(error)}. Without a network, use "
            "data=idx or data=arrays with a copy of the files."
        ) from error
    return {
        split: Split(x[..., None] if x.ndim == 3 else x, y)
        for split, (x, y) in (("train", train), ("test", test))
    }
