"""Every private Keras or TensorFlow name that stepwell uses. See `tests/test_internals.py`."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import keras
from keras.src.backend.common.global_state import get_global_attribute
from keras.src.backend.tensorflow.ops import nn
from keras.src.random.seed_generator import global_seed_generator
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context, record
from tensorflow.python.framework import config


def apply_as_given(optimizer: keras.optimizers.Optimizer) -> None:
    """Stop `optimizer` from summing gradients over devices, which stepwell does before clipping."""
    optimizer._all_reduce_sum_gradients = lambda pairs: pairs


@contextlib.contextmanager
def models_remembering_arguments() -> Iterator[None]:
    """Let subclassed models be saved without a `get_config`, as subclassed layers can be."""
    stock = vars(keras.Model)["__new__"]

    def new(kind: type, *args: Any, **kwargs: Any) -> keras.Model:
        is_own = not kind.__module__.startswith("keras.")
        return (keras.Layer.__new__ if is_own else stock)(kind, *args, **kwargs)

    keras.Model.__new__ = staticmethod(new)
    try:
        yield
    finally:
        keras.Model.__new__ = stock


@contextlib.contextmanager
def training_kept_local() -> Iterator[None]:
    """Keras hands the `training=False` of `base(x, training=False)` on to every later layer too."""
    stock = keras.Layer.__call__

    def call(layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
        outer = get_global_attribute("current_call_ctx")
        training = outer and outer.get_value("training")
        try:
            return stock(layer, *args, **kwargs)
        finally:
            if outer:
                outer.set_value("training", training)

    keras.Layer.__call__ = call
    try:
        yield
    finally:
        keras.Layer.__call__ = stock


@contextlib.contextmanager
def replaced_ops(stand_ins: Mapping[str, Callable[..., Any]]) -> Iterator[None]:
    """Put stand-ins behind `keras.ops.nn`. Each gets the stock op as its first argument."""
    stock = {name: getattr(nn, name) for name in stand_ins}
    vars(nn).update({name: functools.partial(stand_ins[name], stock[name]) for name in stock})
    try:
        yield
    finally:
        vars(nn).update(stock)


class OptimizerHooks(keras.optimizers.Optimizer):
    """Keras' optimizer, with the weight decay left to `update_step`."""

    def step_constants(self, learning_rate: Any) -> Any:
        """What `update_step` receives in place of the rate: worked out once for all weights."""
        return learning_rate

    def index_of(self, variable: Any) -> int:
        return self._get_variable_index(variable)

    def _apply_weight_decay(self, variables: Any) -> None:
        pass

    def _backend_update_step(self, grads: Any, variables: Any, learning_rate: Any) -> None:
        super()._backend_update_step(grads, variables, self.step_constants(learning_rate))


def children(layer: keras.Layer) -> list[keras.Layer]:
    return layer._flatten_layers(include_self=False, recursive=False)


def all_layers(layer: keras.Layer) -> list[keras.Layer]:
    return layer._flatten_layers()


def own_weights(layer: keras.Layer) -> list[keras.Variable]:
    return [*layer._trainable_variables, *layer._non_trainable_variables]


def save_as_uncompiled(model: keras.Model) -> None:
    """Keep stepwell's optimizer out of the config in any file that `model` is saved to."""
    del model._compile_config


def shared_random_state() -> keras.Variable:
    """What `keras.random` draws from in a layer that has no seed generator of its own."""
    return global_seed_generator().state


def frozen(function: Any) -> Any:
    """The concrete function with its variables as constants, which the converters need."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    return convert_variables_to_constants_v2(function, lower_control_flow=False)


def record_gradient(outputs: Any, inputs: Any, backward: Callable[..., Any]) -> None:
    """Tell the gradient tapes how to get from the outputs' gradients to the inputs'."""
    record.record_operation("Stepwell", list(outputs), list(inputs), backward)


def needs_gradient(x: Any) -> bool:
    return record.should_record_backprop([x])


def is_deterministic() -> bool:
    return config.is_op_determinism_enabled()


@contextlib.contextmanager
def op_determinism(enabled: bool) -> Iterator[None]:
    def switch(on: bool) -> None:
        (config.enable_op_determinism if on else config.disable_op_determinism)()

    before = is_deterministic()
    switch(enabled)
    try:
        yield
    finally:
        switch(before)


@contextlib.contextmanager
def thread_pools(threads: int, devices: int = 1) -> Iterator[None]:
    """Run TensorFlow on `threads` threads. Tensors made inside must stay inside.

    The public setters work only before the first op, so this swaps the whole eager context.
    """

    def enter(eager_context: context.Context) -> None:
        pywrap_tfe.TFE_ClearScalarCache()
        context._set_context(eager_context)

    outer = context.context()
    enter(_context_with(threads, devices))
    try:
        yield
    finally:
        enter(outer)


@functools.cache
def _context_with(threads: int, devices: int) -> context.Context:
    fresh = context.Context()
    fresh.intra_op_parallelism_threads = threads
    # Each part of a compiled kernel is an op of its own.
    fresh.inter_op_parallelism_threads = threads
    if devices > 1:
        logical = [context.LogicalDeviceConfiguration()] * devices
        fresh.set_logical_device_configuration(fresh.list_physical_devices("CPU")[0], logical)
    return fresh
