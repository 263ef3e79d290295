import math
from typing import Any

import keras
import tensorflow as tf

from stepwell.optimizers.adam import AdamStep, AdamW
from stepwell.optimizers.base import checked
from stepwell.schema.values import Number

# Jordan et al.'s quintic, which drives every singular value to about 1 in a few iterations.
QUINTIC = (3.4445, -4.7750, 2.0315)
ADAMW_UPDATE_SIZE = 0.2


@keras.saving.register_keras_serializable("stepwell")
class Muon(AdamW):
    """`torch.optim.Muon` with `adjust_lr_fn="match_rms_adamw"`, for matrices and conv kernels.

    Vectors and embedding tables get `AdamW`'s step. Both have one size, so they share one rate.
    """

    def __init__(
        self,
        learning_rate: Any = 1e-3,
        momentum: float = 0.95,
        nesterov: bool = True,
        newton_schulz_steps: int = 5,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.momentum = checked("momentum", momentum, Number(at_least=0, below=1))
        self.nesterov = nesterov
        self.newton_schulz_steps = newton_schulz_steps

    def update_step(self, gradient: Any, variable: tf.Variable, step: AdamStep) -> None:
        *leading, columns = variable.shape or [1]
        rows = math.prod(leading)
        if min(rows, columns) == 1 or isinstance(gradient, tf.IndexedSlices):
            return super().update_step(gradient, variable, step)
        gradient = self.descent(gradient, variable)
        slot = self.means[self.index_of(variable)].value
        velocity = gradient + self.momentum * (slot - gradient)
        slot.assign(velocity, read_value=False)
        ahead = gradient + self.momentum * (velocity - gradient) if self.nesterov else velocity
        direction = orthogonalized(tf.reshape(ahead, (rows, columns)), self.newton_schulz_steps)
        if self.decays(variable):
            self.decay(gradient, variable, step)
        tf.raw_ops.ResourceApplyGradientDescent(
            var=variable.handle,
            alpha=step.rate * (ADAMW_UPDATE_SIZE * math.sqrt(max(rows, columns))),
            delta=tf.reshape(direction, variable.shape),
        )

    def get_config(self) -> dict[str, Any]:
        names = ("momentum", "nesterov", "newton_schulz_steps")
        return super().get_config() | {name: getattr(self, name) for name in names}


def orthogonalized(matrix: tf.Tensor, iterations: int) -> tf.Tensor:
    is_tall = matrix.shape[0] > matrix.shape[1]
    a, b, c = QUINTIC
    x = matrix / tf.maximum(tf.norm(matrix), 1e-7)
    for _ in range(iterations):
        # The smaller of the two Gram matrices gives the same result for less.
        gram = tf.matmul(x, x, transpose_a=is_tall, transpose_b=not is_tall)
        polynomial = b * gram + c * (gram @ gram)
        x = a * x + (x @ polynomial if is_tall else polynomial @ x)
    return x
