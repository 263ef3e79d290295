from collections.abc import Sequence

import keras
import numpy as np
from keras import layers, ops

from .blocks import Tensor


def tabular(
    numbers: np.ndarray,
    categories: Sequence[int],
    num_outputs: int,
    hidden: Sequence[int],
    dropout: float,
    bins: int,
    embedding: int,
    penalty: float,
    interactions: bool,
) -> keras.Model:
    """A linear model, and dense layers beside it, on a row of numbers followed by category ids.

    `numbers` is a sample of training rows, and `categories` has the count of ids in each column.
    """
    count = numbers.shape[1]
    inputs = keras.Input((count + len(categories),))
    features, terms = [], []
    if count:
        features += [inputs[:, :count], *_ramps(inputs, numbers, bins)]
    if categories:
        # One table for all columns is one lookup.
        starts = np.cumsum([0, *categories[:-1]], dtype=np.int32)
        ids = ops.add(ops.cast(inputs[:, count:], "int32"), starts)
        vectors = layers.Embedding(sum(categories), embedding, name="categories")(ids)
        if penalty:
            vectors = layers.ActivityRegularization(l2=penalty)(vectors)
        features.append(layers.Flatten()(vectors))
        if interactions:
            # Rendle's identity: the sum over all pairs, in linear time.
            twice = ops.square(ops.sum(vectors, axis=1)) - ops.sum(ops.square(vectors), axis=1)
            if num_outputs > 1:
                features.append(twice)
            else:
                # A learned weight on the products could grow until it undid their decay.
                terms.append(ops.sum(twice, axis=1, keepdims=True) / 2)
    x = direct = layers.Concatenate()(features)
    for width in hidden:
        x = layers.Dropout(dropout)(layers.Dense(width, activation="relu")(x))
    x = layers.Concatenate()([direct, *[x] * bool(hidden)])
    head = layers.Dense(num_outputs, kernel_initializer=keras.initializers.VarianceScaling(0.1))
    return keras.Model(
        inputs, layers.Add()([head(x), *terms]) if terms else head(x), name="tabular"
    )


def _ramps(inputs: Tensor, numbers: np.ndarray, bins: int) -> list[Tensor]:
    """Gorishniy et al.'s piecewise-linear encoding, which lets a net bend where a tree splits."""
    levels = np.linspace(0, 1, min(bins, len(numbers) // 20) + 1)
    edges = [np.unique(np.quantile(column, levels).round(5)) for column in numbers.T]
    ramps = [
        (at, (low + high) / 2, (high - low) ** 2)
        for at, some in enumerate(edges)
        for low, high in zip(some[:-1].tolist(), some[1:].tolist(), strict=True)
        if len(some) > 2
    ]
    if not ramps:
        return []
    sources, middles, squared_widths = map(list, zip(*ramps, strict=True))
    spread = ops.take(inputs, np.array(sources, np.int32), axis=1)
    return [ops.clip(layers.Normalization(-1, middles, squared_widths)(spread), -0.5, 0.5)]
