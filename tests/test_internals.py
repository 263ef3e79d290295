"""These fail when an upgrade moves a private name that stepwell relies on."""

import keras
import numpy as np
import tensorflow as tf

from stepwell import internals
from tests.helpers import python


def test_the_optimizer_hooks_exist():
    for name in (
        "_apply_weight_decay",
        "_backend_update_step",
        "_get_variable_index",
        "_all_reduce_sum_gradients",
    ):
        assert callable(getattr(keras.optimizers.Optimizer, name))


def test_layers_and_weights_are_found():
    dense = keras.layers.Dense(2)
    inner = keras.Sequential([dense])
    model = keras.Sequential([keras.Input((2,)), inner])
    assert dense in internals.all_layers(model) and dense not in internals.children(model)
    assert len(internals.own_weights(dense)) == 2 and not internals.own_weights(inner)


def test_the_shared_random_state_decides_the_next_draw():
    state = internals.shared_random_state()
    before, first = state.numpy(), keras.random.normal([3])
    state.assign(before)
    np.testing.assert_array_equal(keras.random.normal([3]), first)


def test_the_thread_count_changes_after_tensorflow_has_started():
    tf.ones(1)
    for threads in (3, 1):
        with internals.thread_pools(threads):
            assert tf.config.threading.get_intra_op_parallelism_threads() == threads
            assert tf.reduce_sum(tf.ones(4)).numpy() == 4


def test_a_recorded_gradient_is_the_one_that_the_tape_uses():
    x = tf.constant(1.0)
    with tf.GradientTape() as tape:
        assert not internals.needs_gradient(x)
        tape.watch(x)
        assert internals.needs_gradient(x)
        internals.record_gradient([y := tf.constant(5.0)], [x], lambda dy: [7 * dy])
    assert tape.gradient(y, x) == 7


def test_a_replaced_op_is_behind_the_stock_layer_for_a_while():
    with internals.replaced_ops({"relu": lambda stock, x: 3 * stock(x)}):
        assert keras.layers.ReLU()(tf.ones(1)) == 3
    assert keras.layers.ReLU()(tf.ones(1)) == 1


def test_a_lean_start_leaves_the_extras_unloaded_but_importable():
    code = """
        import sys
        from stepwell import startup
        startup.load_tensorflow(lean=True)
        assert not sys.modules.keys() & set(startup.EXTRAS)
        import matplotlib.figure, scipy.signal, sklearn.metrics
        """
    python(code)


def test_the_bfloat16_probe_says_no_where_onednn_is_held_to_avx2(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    code = """
        from stepwell.engine import tuning
        assert not tuning._multiplies_faster_in_bfloat16()
        """
    python(code)
