import keras
import tensorflow as tf

from stepwell.optimizers.adam import AdamStep, AdamW


@keras.saving.register_keras_serializable("stepwell")
class SparseAdamW(AdamW):
    """AdamW that moves, decays and updates the moments of only the rows in the batch.

    A weight with a dense gradient gets `AdamW`'s step.
    """

    def goes_by_rows(self, table: tf.Variable, step: AdamStep) -> bool:
        return True

    def step_without_gradient(self, variable: tf.Variable, step: AdamStep) -> None:
        pass
