from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from stepwell.optimizers.base import Optimizer, checked
from stepwell.patterns import BIASES_AND_NORMS
from stepwell.schema.values import Number


@keras.saving.register_keras_serializable("stepwell")
class SGD(Optimizer):
    """`torch.optim.SGD`: `g ← g + λ w`, `b ← μ b + (1 - τ) g`, `w ← w - lr b`.

    The rate stays outside the velocity `b`, so a change of rate takes effect at once.
    """

    def __init__(
        self,
        learning_rate: Any = 1e-2,
        momentum: float = 0,
        dampening: float = 0,
        nesterov: bool = False,
        weight_decay: float = 0,
        maximize: bool = False,
        no_decay: Sequence[str] = BIASES_AND_NORMS,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, weight_decay, maximize, no_decay, **kwargs)
        self.momentum = checked("momentum", momentum, Number(at_least=0, below=1))
        self.dampening = checked("dampening", dampening, Number(at_least=0, at_most=1))
        if nesterov and (momentum == 0 or dampening != 0):
            raise ValueError("nesterov needs momentum above 0 and no dampening")
        self.nesterov = nesterov

    def build_slots(self, variables: Sequence[keras.Variable]) -> None:
        if self.momentum:
            self.velocities = self.add_optimizer_variables(variables, "velocity")

    def update_step(self, gradient: Any, variable: tf.Variable, learning_rate: Any) -> None:
        rate = tf.cast(learning_rate, variable.dtype)
        if isinstance(gradient, tf.IndexedSlices) and not (self.momentum or self.decays(variable)):
            change = rate * self.descent(gradient.values, variable)
            variable.scatter_sub(tf.IndexedSlices(change, gradient.indices))
            return
        gradient = self.descent(gradient, variable)
        if self.decays(variable):
            gradient += self.weight_decay * variable
        if not self.momentum:
            tf.raw_ops.ResourceApplyGradientDescent(var=variable.handle, alpha=rate, delta=gradient)
            return
        if self.dampening:
            # PyTorch starts the velocity at the whole first gradient.
            gradient *= 1 - self.dampening * tf.cast(self.iterations > 0, variable.dtype)
        tf.raw_ops.ResourceApplyMomentum(
            var=variable.handle,
            accum=self.velocities[self.index_of(variable)].value.handle,
            lr=rate,
            grad=gradient,
            momentum=tf.constant(self.momentum, variable.dtype),
            use_nesterov=self.nesterov,
        )

    def get_config(self) -> dict[str, Any]:
        names = ("momentum", "dampening", "nesterov")
        return super().get_config() | {name: getattr(self, name) for name in names}
