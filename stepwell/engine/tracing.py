"""Looking inside any Keras model, subclassed ones too, by tracing one call of it."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from stepwell import internals

StandIn = Callable[..., tf.Tensor]

PASSES_THROUGH = ("Identity", "Cast", "Reshape", "Squeeze")
READS_A_WEIGHT = ("ReadVariableOp", "ResourceGather")
ENDINGS = {"Softmax": "softmax", "Sigmoid": "sigmoid", "BiasAdd": "linear", "MatMul": "linear"}


@dataclass
class Call:
    layer: keras.Layer
    inputs: list[tf.Tensor]
    outputs: Any = None
    after_weights: bool = False
    """Whether the inputs have passed through a weight, or are still the data."""


@contextlib.contextmanager
def replaced_calls(calls: Mapping[keras.Layer, Callable[..., Any]]) -> Iterator[None]:
    """Give each layer another `call` for a while. Its class, config and weights stay."""
    before = {layer: vars(layer).get("call") for layer in calls}
    for layer, call in calls.items():
        vars(layer)["call"] = call
    try:
        yield
    finally:
        for layer, own in before.items():
            del vars(layer)["call"]
            if own:
                vars(layer)["call"] = own


@contextlib.contextmanager
def watching(model: keras.Model) -> Iterator[list[Call]]:
    """Record each call of a layer in `model`, in order."""
    calls: list[Call] = []

    def watched(layer: keras.Layer, original: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            record = Call(layer, [x for x in tf.nest.flatten((args, kwargs)) if tf.is_tensor(x)])
            calls.append(record)
            record.outputs = original(*args, **kwargs)
            return record.outputs

        return call

    with replaced_calls(
        {layer: watched(layer, layer.call) for layer in internals.all_layers(model)}
    ):
        yield calls


def last_op(outputs: tf.Tensor) -> tf.Operation:
    """The op that gave `outputs` its values."""
    while outputs.op.type in PASSES_THROUGH:
        outputs = outputs.op.inputs[0]
    return outputs.op


class Anatomy:
    def __init__(self, model: keras.Model, spec: tf.TensorSpec) -> None:
        function = tf.function(lambda x: model(x, training=False), autograph=False)
        with watching(model) as self.calls:
            self.forward = function.get_concrete_function(spec)
        learned: set[tf.Operation] = set()
        for op in self.forward.graph.get_operations():
            if op.type in READS_A_WEIGHT or any(x.op in learned for x in op.inputs):
                learned.add(op)
        for call in self.calls:
            # Inputs from another graph belong to a loop inside a layer, which is past the data.
            call.after_weights = any(
                x.op in learned or x.graph is not self.forward.graph for x in call.inputs
            )

    def on_the_data(self, *kinds: type) -> list[keras.Layer]:
        """The layers of these kinds that see the data before any weight does."""
        return [c.layer for c in self.calls if isinstance(c.layer, kinds) and not c.after_weights]

    @property
    def weighted_calls(self) -> list[Call]:
        return [call for call in self.calls if internals.own_weights(call.layer)]

    def ending(self, sample_outputs: np.ndarray) -> str:
        """`softmax`, `sigmoid`, `linear`, `probabilities` (made some other way) or `other`."""
        op = last_op(self.forward.outputs[0])
        outputs = sample_outputs.reshape(len(sample_outputs), -1)
        if op.type in ENDINGS and op.outputs[0].shape[-1] == outputs.shape[1]:
            return ENDINGS[op.type]
        are_shares = outputs.min() >= 0 and np.allclose(outputs.sum(axis=1), 1, atol=1e-4)
        return "probabilities" if outputs.shape[1] > 1 and are_shares else "other"


def multiply_adds(calls: Iterable[Call]) -> int:
    """Per row, roughly: every weight is used once at each position of its layer's output."""
    total = 0
    for call in calls:
        weights = internals.own_weights(call.layer)
        if weights and not isinstance(call.layer, keras.layers.Embedding):
            positions = math.prod(n or 1 for n in tf.nest.flatten(call.outputs)[0].shape[1:-1])
            total += positions * sum(math.prod(weight.shape) for weight in weights)
    return total


def weight_paths(layer: keras.Layer, above: str = "") -> dict[int, str]:
    """Each weight's path from the model down, by `id`. Keras' own paths omit enclosing models."""
    paths = {id(weight): f"{above}{weight.name}" for weight in internals.own_weights(layer)}
    for child in internals.children(layer):
        paths = weight_paths(child, f"{above}{child.name}/") | paths
    return paths
