"""Attention for a block of queries at a time, so that the weights never leave the cache.

The gradient works the weights out again. Tensors run over rows, positions, heads and features.
A block's weights have a row for each key, so the softmax runs down the columns, a vector at a time.
"""

import tensorflow as tf

from stepwell.kernels.functions import exp
from stepwell.kernels.launch import Gradient, launch, parts, share
from stepwell.kernels.memory import clear, load, store
from stepwell.kernels.products import copy, multiply
from stepwell.kernels.vectors import LANES, Array, full, if_less, inlined, places

QUERIES_AT_ONCE = 64
LOWEST = -3e38


@inlined
def _against_all(keys: Array, some: Array, turned: Array, out: Array) -> None:
    """`out = keys @ some.T`, and zeros beyond it."""
    clear(turned)
    copy(some.T, turned)
    columns = -(-len(some) // LANES) * LANES
    multiply(keys, turned[: some.shape[1]], out[:0], out[:, :columns])


@inlined
def _weights(
    keys: Array, queries: Array, first: int, is_causal: bool, turned: Array, room: Array
) -> Array:
    """`first` is the position of the first query."""
    _against_all(keys, queries, turned, room)
    for c in range(0, len(queries), LANES):
        last_seen = places(first + c) if is_causal else full(len(keys))
        top, sums = full(LOWEST), full(0)
        for key in range(len(keys)):
            score = if_less(last_seen, key, LOWEST, load(room, (key, c)))
            top = if_less(top, score, score, top)
        for key in range(len(keys)):
            weight = if_less(last_seen, key, 0, exp(load(room, (key, c)) - top))
            store(room, (key, c), weight)
            sums += weight
        scale = 1 / sums
        for key in range(len(keys)):
            store(room, (key, c), load(room, (key, c)) * scale)
    return room[:, : len(queries)]


@inlined
def attend(
    part: Array, q: Array, k: Array, v: Array, is_causal: bool, y: Array, turned: Array, room: Array
) -> None:
    for at in share(part, len(q) * q.shape[2]):
        n, head = divmod(at, q.shape[2])
        for first in range(0, q.shape[1], QUERIES_AT_ONCE):
            some = (n, slice(first, first + QUERIES_AT_ONCE), head)
            weights = _weights(
                k[n, :, head], q[some], first, is_causal, turned[part[0]], room[part[0], 0]
            )
            multiply(weights.T, v[n, :, head], weights[:0], y[some])


@inlined
def attend_gradients(
    part: Array, q: Array, k: Array, v: Array, is_causal: bool, dy: Array,
    dq: Array, dk: Array, dv: Array, turned: Array, room: Array,
) -> None:  # fmt: skip
    for at in share(part, len(q) * q.shape[2]):
        n, head = divmod(at, q.shape[2])
        every, own, dscores = (n, slice(0, k.shape[1]), head), room[part[0], 0], room[part[0], 1]
        for first in range(0, q.shape[1], QUERIES_AT_ONCE):
            some = (n, slice(first, first + QUERIES_AT_ONCE), head)
            weights = _weights(k[every], q[some], first, is_causal, turned[part[0]], own)
            _against_all(v[every], dy[some], turned[part[0]], dscores)
            for c in range(0, weights.shape[1], LANES):
                mean = full(0)
                for key in range(len(own)):
                    mean += load(own, (key, c)) * load(dscores, (key, c))
                for key in range(len(own)):
                    store(dscores, (key, c), load(own, (key, c)) * (load(dscores, (key, c)) - mean))
            so_far, used = slice(0, len(own) if first else 0), dscores[:, : weights.shape[1]]
            multiply(weights, dy[some], dv[every][so_far], dv[every])
            multiply(used, q[some], dk[every][so_far], dk[every])
            multiply(used.T, k[every], used[:0], dq[some])


def attention(q: tf.Tensor, k: tf.Tensor, v: tf.Tensor, is_causal: bool) -> tf.Tensor:
    """`softmax(q kᵀ) v`. All three must have the same rows."""
    k, v = (tf.reshape(x, (tf.shape(q)[0], k.shape[1], *x.shape[2:])) for x in (k, v))
    arguments = [q, k, v, int(is_causal)]
    scratch = [
        (parts(), max(q.shape[3], v.shape[3]), QUERIES_AT_ONCE),
        (parts(), 2, k.shape[1], QUERIES_AT_ONCE),
    ]

    def backward(dy: tf.Tensor) -> list[tf.Tensor]:
        shapes = [(None, *x.shape[1:]) for x in (q, k, v)]
        return launch(attend_gradients, [*arguments, dy], [*shapes, *scratch])[:3]

    shapes = [(None, *q.shape[1:3], v.shape[3]), *scratch]
    return launch(attend, arguments, shapes, Gradient([q, k, v], backward))[0]
