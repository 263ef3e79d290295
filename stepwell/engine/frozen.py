"""The frozen start of a model, whose outputs are worked out once for each row and then kept."""

import collections
import itertools
import math
import shutil
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from stepwell import files
from stepwell.data.dataset import Split
from stepwell.data.stored import StoredRows
from stepwell.engine.network import Network
from stepwell.engine.tracing import READS_A_WEIGHT, Call, multiply_adds, replaced_calls, watching

MOST_BYTES = 2**32
# Reading a row back must cost far less than working it out.
LEAST_WORK_PER_ROW, LEAST_WORK_PER_VALUE = 10**6, 500


@dataclass(frozen=True)
class FrozenStart:
    """Everything up to the end of `last`, through which all that follows sees the data."""

    network: Network
    last: Call
    forward: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.last.outputs.shape[1:])

    def features(self, x: np.ndarray) -> np.ndarray:
        return tf.cast(self.forward(tf.constant(x)), tf.float32).numpy()

    def outputs(self, features: tf.Tensor, training: bool) -> tf.Tensor:
        """As `Network.outputs`. Nothing uses what the blank input leads to, so that never runs."""
        layer, stock = self.last.layer, self.last.layer.call

        def call(*args: Any, **kwargs: Any) -> tf.Tensor:
            return tf.cast(features, stock(*args, **kwargs).dtype)

        with replaced_calls({layer: call}):
            return self.network.outputs(_blank(self.network, tf.shape(features)[0]), training)


def _blank(network: Network, rows: int | tf.Tensor) -> tf.Tensor:
    return tf.zeros((rows, *network.data.input_shape), network.data.train.x.dtype)


class KeptFeatures:
    """A split's features on disk, filled as they are needed.

    A row is always worked out in the same block of `order`, so it always rounds the same way.
    """

    def __init__(self, start: FrozenStart, split: Split, order: np.ndarray, block: int) -> None:
        self._start, self._x, self._block = start, split.x, block
        self._order, self._places = order, np.argsort(order)
        self._is_kept = np.zeros(math.ceil(len(order) / block), bool)
        self._file = files.nameless_file()
        self._kept = StoredRows(self._file, start.shape, np.dtype(np.float32), order)
        self.shape, self.row_bytes = self._kept.shape, self._kept.row_bytes

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        places = self._places[rows]
        blocks = np.unique(places // self._block)
        for block in blocks[~self._is_kept[blocks]].tolist():
            first = block * self._block
            self._file.seek(first * self._kept.row_bytes)
            some = self._x[self._order[first : first + self._block]]
            self._file.write(self._start.features(some).data)
            self._is_kept[block] = True
        return self._kept[places]


def find_frozen_start(network: Network, training: bool) -> FrozenStart | None:
    """The longest start that gives a row the same outputs each time, if keeping them pays."""
    settings, x = network.plan.settings, network.data.train.x
    # A callback of the user's could change a frozen weight.
    if settings.callbacks.added or (training and settings.augment.is_on):
        return None
    frozen = itertools.takewhile(
        lambda call: not call.layer.trainable_weights, network.anatomy.weighted_calls
    )
    if multiply_adds(frozen) < LEAST_WORK_PER_ROW:
        return None
    calls: list[Call] = []

    def trace(x: tf.Tensor) -> Any:
        with watching(network.core) as seen:
            outputs = network.outputs(x, training)
        calls.extend(seen)
        losses = [tf.identity(loss) for loss in network.core.losses]
        if not training:
            # To show which variables training writes to, such as batch norm's statistics.
            network.outputs(_blank(network, 2), training=True)
        return outputs, losses

    whole = tf.compat.v1.wrap_function(trace, [tf.TensorSpec((None, *x.shape[1:]), x.dtype)])
    rows, room = sum(map(len, network.data.splits.values())), _room_on_disk()
    cuts, uses = _cuts(whole, network), collections.Counter(call.layer for call in calls)
    for at, call in reversed(list(enumerate(calls))):
        outputs = call.outputs
        if not tf.is_tensor(outputs) or outputs.ref() not in cuts or uses[call.layer] > 1:
            continue
        # A layer that hands its input on untouched may not be the only one that is given it.
        if any(outputs is given for given in call.inputs):
            continue
        values = outputs.shape[1:].num_elements()
        if values and outputs.dtype.is_floating and 4 * values * rows <= room:
            work = multiply_adds(calls[: at + 1])
            if work >= max(LEAST_WORK_PER_ROW, LEAST_WORK_PER_VALUE * values):
                start = FrozenStart(network, call, whole.prune(whole.inputs[0], outputs))
                return start if _takes_rows_one_by_one(start) else None
    return None


def _room_on_disk() -> float:
    """A small share of what is free, since a sweep's workers each take their own."""
    try:
        with files.nameless_file():
            return min(MOST_BYTES, shutil.disk_usage(files.cache_folder()).free / 10)
    except OSError:
        return 0


def _cuts(function: Any, network: Network) -> set[Any]:
    """The tensors that come before all learning and chance, and that alone carry the data on."""
    learning = {weight.value.handle.ref() for weight in network.core.trainable_weights}
    changing = {
        inner.ref()
        for outer, inner in function.graph.captures
        if outer.ref() in learning or any(op.type not in READS_A_WEIGHT for op in inner.consumers())
    }
    uses_left = {(data := function.inputs[0]).ref(): len(set(data.consumers()))}
    cuts: set[Any] = set()
    for op in function.graph.get_operations():
        inputs = {x.ref() for x in op.inputs}
        if op.op_def.is_stateful and (op.type not in READS_A_WEIGHT or inputs & changing):
            break
        if used := inputs & uses_left.keys():
            uses_left |= {x: uses_left[x] - 1 for x in used}
            uses_left |= {x.ref(): len(set(x.consumers())) for x in op.outputs}
            uses_left = {x: count for x, count in uses_left.items() if count}
            if len(uses_left) == 1:
                cuts |= uses_left.keys()
    return cuts


def _takes_rows_one_by_one(start: FrozenStart) -> bool:
    """A layer of the user's might look across the batch, or at a row's place in it."""
    x = start.network.data.train.x
    rows = x[:: math.ceil(len(x) / 4)]
    mixed, alike = start.features(rows), start.features(rows[[-1] * len(rows)])
    tolerance = 1e-4 * np.abs(alike).max()
    return len(mixed) == len(rows) > 1 and np.allclose(mixed[-1], alike, 0, tolerance)
