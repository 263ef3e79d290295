"""Faster kernels and a lower precision for stock layers, in force only while a step is traced.

The model itself is never changed, so whatever saves it gets stock float32 layers. Each stand-in
has its layer's maths, and a layer that it does not fit keeps its own `call`.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence

import keras
from keras import layers

from stepwell import internals, kernels
from stepwell.engine import runtime
from stepwell.engine.plan import Plan
from stepwell.engine.stand_ins import OPS, makers
from stepwell.engine.tracing import Anatomy, multiply_adds, replaced_calls

# In multiply-adds of the forward pass. A lighter epoch would not repay loading the kernels.
LEAST_WORK_TO_COMPILE, WORK_PER_UPDATE = 5e9, 30


def suits_kernels(plan: Plan, model: keras.Model, anatomy: Anatomy) -> bool:
    """By an estimate and not a timing, so that the same command gives the same result."""
    weights = sum(math.prod(weight.shape) for weight in model.trainable_weights)
    work = multiply_adds(anatomy.calls) * len(plan.data.train)
    work += WORK_PER_UPDATE * weights * plan.timeline.steps_per_epoch
    wish = plan.settings.train.kernels
    is_wanted = work >= LEAST_WORK_TO_COMPILE if wish == "auto" else wish
    return is_wanted and kernels.CAN_RUN_HERE and not runtime.gpus()


def uses_xla(model: keras.Model) -> bool:
    """Keras' own choice: XLA on a GPU, if every layer can take it."""
    is_possible = runtime.gpus() and not internals.is_deterministic()
    return bool(is_possible) and all(layer.supports_jit for layer in internals.all_layers(model))


@contextlib.contextmanager
def fast_kernels(model: keras.Model, rows: int) -> Iterator[None]:
    if uses_xla(model):
        # It fuses the stock layers itself.
        yield
        return
    stand_ins, by_class = {}, makers(rows)
    for layer in internals.all_layers(model):
        # A subclass may do anything, so only the exact class counts.
        make = by_class.get(type(layer))
        if make and layer.built and "call" not in vars(layer) and (stand_in := make(layer)):
            stand_ins[layer] = stand_in
    with replaced_calls(stand_ins), internals.replaced_ops(OPS):
        yield


@contextlib.contextmanager
def computing_in(precision: str, chosen: Sequence[keras.Layer]) -> Iterator[None]:
    before = {layer: layer.dtype_policy for layer in chosen if precision != "float32"}
    for layer in before:
        layer.dtype_policy = f"mixed_{precision}"
    try:
        yield
    finally:
        for layer, policy in before.items():
            layer.dtype_policy = policy


def layers_fit_for_16_bits(anatomy: Anatomy, data_fits: bool) -> list[keras.Layer]:
    """The layers between the first weights and the output layer.

    Before them are raw values and ids, and after them the logits, which both need every bit.
    `data_fits` says whether the data, as it reaches the first weights, can be rounded.
    """
    weighted = anatomy.weighted_calls
    fit: dict[keras.Layer, bool] = {}
    past_the_body = False
    for call in anatomy.calls:
        layer = call.layer
        past_the_body = past_the_body or call is weighted[-1]
        takes_data = isinstance(layer, layers.Embedding) or (
            data_fits and type(layer) in (layers.Dense, layers.Conv1D, layers.Conv2D, layers.Conv3D)
        )
        is_fit = (call.after_weights or takes_data) and layer.compute_dtype == "float32"
        fit[layer] = fit.get(layer, True) and is_fit and not past_the_body
    return [layer for layer in fit if fit[layer]]
