from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from stepwell.optimizers.base import Optimizer, checked
from stepwell.patterns import BIASES_AND_NORMS
from stepwell.schema.values import Number


class AdamStep(NamedTuple):
    rate: tf.Tensor
    corrected_rate: tf.Tensor
    corrected_epsilon: tf.Tensor
    kept: tf.Tensor
    """The share of a weight that decoupled decay leaves."""


@keras.saving.register_keras_serializable("stepwell")
class AdamW(Optimizer):
    """`torch.optim.AdamW`: `w ← w (1 - lr λ) - lr m̂ / (√v̂ + ε)`."""

    def __init__(
        self,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
        maximize: bool = False,
        no_decay: Sequence[str] = BIASES_AND_NORMS,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, weight_decay, maximize, no_decay, **kwargs)
        self.beta1 = checked("beta1", beta1, Number(at_least=0, below=1))
        self.beta2 = checked("beta2", beta2, Number(at_least=0, below=1))
        self.epsilon = checked("epsilon", epsilon, Number(above=0))
        self.amsgrad = amsgrad

    def build_slots(self, variables: Sequence[keras.Variable]) -> None:
        self.means, self.squares = self.add_optimizer_variables(variables, ["mean", "square"])
        if self.amsgrad:
            self.largest_squares = self.add_optimizer_variables(variables, "largest_square")

    def step_constants(self, learning_rate: Any) -> AdamStep:
        rate = tf.cast(learning_rate, tf.float64)
        count = tf.cast(self.iterations, tf.float64) + 1
        # The kernel decays by the float32 betas, so those are the ones to correct for.
        beta1, beta2 = (tf.cast(tf.constant(beta), tf.float64) for beta in (self.beta1, self.beta2))
        root = tf.sqrt(1 - beta2**count)
        # The kernel adds epsilon before bias correction. Scaled by `root`, it is added after.
        corrected = (rate * root / (1 - beta1**count), self.epsilon * root)
        values = (rate, *corrected, 1 - rate * self.weight_decay)
        return AdamStep(*(tf.cast(value, tf.float32) for value in values))

    def update_step(self, gradient: Any, variable: tf.Variable, step: AdamStep) -> None:
        gradient = self.descent(gradient, variable)
        if self.decays(variable):
            gradient = self.decay(gradient, variable, step)
        index = self.index_of(variable)
        # Powers of 0 turn the kernel's own bias correction off.
        scalars = {"beta1_power": 0.0, "beta2_power": 0.0, "beta1": self.beta1, "beta2": self.beta2}
        scalars |= {"lr": step.corrected_rate, "epsilon": step.corrected_epsilon}
        arguments = {name: tf.cast(value, variable.dtype) for name, value in scalars.items()} | {
            "var": variable.handle,
            "m": self.means[index].value.handle,
            "v": self.squares[index].value.handle,
            "grad": gradient,
        }
        if self.amsgrad:
            largest = self.largest_squares[index].value.handle
            tf.raw_ops.ResourceApplyAdamWithAmsgrad(vhat=largest, **arguments)
        else:
            tf.raw_ops.ResourceApplyAdam(**arguments)

    def decay(self, gradient: tf.Tensor, variable: tf.Variable, step: AdamStep) -> tf.Tensor:
        """Apply weight decay, and return the gradient to go on with."""
        variable.assign(variable * tf.cast(step.kept, variable.dtype), read_value=False)
        return gradient

    def get_config(self) -> dict[str, Any]:
        names = ("beta1", "beta2", "epsilon", "amsgrad")
        return super().get_config() | {name: getattr(self, name) for name in names}


@keras.saving.register_keras_serializable("stepwell")
class Adam(AdamW):
    """`torch.optim.Adam`: as `AdamW`, but weight decay is added to the gradient."""

    def __init__(
        self, learning_rate: Any = 1e-3, *, weight_decay: float = 0, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, weight_decay=weight_decay, **kwargs)

    def decay(self, gradient: tf.Tensor, variable: tf.Variable, step: AdamStep) -> tf.Tensor:
        return gradient + self.weight_decay * variable
