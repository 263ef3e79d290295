"""Time one optimizer step, beside Keras' AdamW."""

import time
from statistics import median

from benchmarks import harness
from stepwell import startup

ROUNDS = 7


def stepping(optimizer, shapes, make_gradient):
    """A function that takes steps inside one graph, and returns the seconds for each."""
    import keras
    import tensorflow as tf

    weights = [keras.Variable(tf.random.normal(shape)) for shape in shapes]
    gradients = [make_gradient(shape) for shape in shapes]
    optimizer.build(weights)

    @tf.function(input_signature=[tf.TensorSpec((), tf.int32)])
    def steps(count):
        for _ in tf.range(count):
            optimizer.apply(gradients, weights)

    def seconds(count):
        started = time.perf_counter()
        steps(count)
        return (time.perf_counter() - started) / count

    seconds(1)
    count = round(0.3 / seconds(2)) + 1
    return lambda: seconds(count)


def main():
    startup.load_tensorflow()
    import keras
    import tensorflow as tf

    from benchmarks import keras_nets
    from stepwell import optimizers

    def some_rows(shape):
        rows = tf.random.uniform([256], 0, shape[0], tf.int32)
        return tf.IndexedSlices(tf.random.normal([256, shape[1]]), rows, tf.constant(shape))

    mlp = [weight.shape for weight in keras_nets.mlp((28, 28, 1), 10).weights]
    work = {"AdamW, the mlp net's weights": (optimizers.AdamW, mlp, tf.random.normal)}
    for rows in (10_000, 1_000_000):
        name = f"SparseAdamW, 256 ids in {rows:,} × 32"
        work[name] = (optimizers.SparseAdamW, [(rows, 32)], some_rows)
    table = []
    for name, (ours, *problem) in work.items():
        timers = [
            stepping(kind(weight_decay=0.01), *problem) for kind in (keras.optimizers.AdamW, ours)
        ]
        rounds = [[timer() for timer in timers] for _ in range(ROUNDS)]
        stock, fused = (1000 * median(times) for times in zip(*rounds, strict=True))
        figures = {"Keras": f"{stock:.3f}", "stepwell": f"{fused:.3f}"}
        table.append({"step": name} | figures | {"ratio": f"{stock / fused:.1f}"})
    harness.print_table("Milliseconds per step", table)


if __name__ == "__main__":
    main()
