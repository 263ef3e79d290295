from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from stepwell import kernels
from stepwell.optimizers.base import Optimizer, checked, summed_rows
from stepwell.patterns import BIASES_AND_NORMS
from stepwell.schema.values import Number

FEWEST_FOR_ONE_PASS = 2**12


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
        if self.takes_one_pass(variable, step):
            self.step_in_one_pass(gradient, variable, step)
            return
        gradient = self.descent(gradient, variable)
        if self.decays(variable):
            gradient = self.decay(gradient, variable, step)
        self.descend(gradient, variable, step)

    def takes_one_pass(self, variable: tf.Variable, step: AdamStep) -> bool:
        is_large = variable.shape.num_elements() >= FEWEST_FOR_ONE_PASS
        is_plain = variable.dtype == tf.float32 and not self.amsgrad
        return is_large and is_plain and kernels.are_allowed_beside(step.rate)

    def step_in_one_pass(self, gradient: Any, variable: tf.Variable, step: AdamStep) -> None:
        rows, index = None, self.index_of(variable)
        if isinstance(gradient, tf.IndexedSlices):
            rows, gradient = summed_rows(gradient)
            # Once read by rows, a table would be copied by each op on the whole of it.
            tf.raw_ops.DisableCopyOnRead(resource=variable.handle)
        variables = [variable, self.means[index].value, self.squares[index].value]
        numbers = [
            float(self.beta1),
            float(self.beta2),
            step.corrected_rate,
            step.corrected_epsilon,
        ]
        numbers.append(step.kept if self.decays(variable) else 1.0)
        kernels.adam.step(variables, self.descent(gradient, variable), rows, numbers)

    def descend(self, gradient: tf.Tensor, variable: tf.Variable, step: AdamStep) -> None:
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

    def takes_one_pass(self, variable: tf.Variable, step: AdamStep) -> bool:
        return super().takes_one_pass(variable, step) and not self.decays(variable)

    def decay(self, gradient: tf.Tensor, variable: tf.Variable, step: AdamStep) -> tf.Tensor:
        return gradient + self.weight_decay * variable
