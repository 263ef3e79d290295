from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from stepwell import kernels
from stepwell.optimizers.base import Optimizer, checked, summed_rows
from stepwell.patterns import BIASES_AND_NORMS
from stepwell.schema.values import Number

FEWEST_FOR_ONE_PASS, LARGE_TABLE = 2**12, 2**17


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
        if isinstance(gradient, tf.IndexedSlices) and self.goes_by_rows(variable, step):
            new_rows = self.rows_after_step(gradient, variable, step)
            # Once read by rows, a table would be copied by each op on the whole of it.
            for table, _ in new_rows:
                tf.raw_ops.DisableCopyOnRead(resource=table.handle)
            self.step_without_gradient(variable, step)
            for table, rows in new_rows:
                tf.raw_ops.ResourceScatterUpdate(
                    resource=table.handle, indices=rows.indices, updates=rows.values
                )
            return
        gradient = self.descent(gradient, variable)
        if self.takes_one_pass(variable, step):
            self.step_in_one_pass(gradient, variable, step)
            return
        if self.decays(variable):
            gradient = self.decay(gradient, variable, step)
        self.descend(gradient, variable, step)

    def takes_one_pass(self, variable: tf.Variable, step: AdamStep) -> bool:
        is_large = (
            variable.shape.num_elements() >= FEWEST_FOR_ONE_PASS and variable.dtype == tf.float32
        )
        return is_large and not self.amsgrad and kernels.are_allowed_beside(step.rate)

    def goes_by_rows(self, table: tf.Variable, step: AdamStep) -> bool:
        """Whether to spare the making of a gradient as large as the table."""
        return table.shape.num_elements() >= LARGE_TABLE and self.takes_one_pass(table, step)

    def rows_after_step(
        self, gradient: tf.IndexedSlices, variable: tf.Variable, step: AdamStep
    ) -> list[tuple[tf.Variable, tf.IndexedSlices]]:
        """The new weights and moments of the rows that have a gradient."""
        rows, values = summed_rows(gradient)
        values, index = self.descent(values, variable), self.index_of(variable)
        changes = []

        def plan(table: tf.Variable, new_rows: tf.Tensor) -> tf.Tensor:
            changes.append((table, tf.IndexedSlices(new_rows, rows)))
            return new_rows

        def averaged(slot: keras.Variable, beta: float, new: tf.Tensor) -> tf.Tensor:
            old = slot.value.sparse_read(rows)
            return plan(slot.value, old + (new - old) * (1 - np.float32(beta)))

        mean = averaged(self.means[index], self.beta1, values)
        square = averaged(self.squares[index], self.beta2, tf.square(values))
        if self.amsgrad:
            largest = self.largest_squares[index].value
            square = plan(largest, tf.maximum(largest.sparse_read(rows), square))
        weights = variable.sparse_read(rows)
        if self.decays(variable):
            weights *= step.kept
        change = step.corrected_rate * mean / (tf.sqrt(square) + step.corrected_epsilon)
        plan(variable, weights - change)
        return changes

    def step_without_gradient(self, variable: tf.Variable, step: AdamStep) -> None:
        """Decay and momentum still move every row."""
        self.step_in_one_pass(None, variable, step)

    def step_in_one_pass(
        self, gradient: tf.Tensor | None, variable: tf.Variable, step: AdamStep
    ) -> None:
        index, kept = self.index_of(variable), step.kept if self.decays(variable) else 1.0
        variables = [variable, self.means[index].value, self.squares[index].value]
        numbers = [
            float(self.beta1),
            float(self.beta2),
            step.corrected_rate,
            step.corrected_epsilon,
            kept,
        ]
        kernels.adam.step(variables, gradient, numbers)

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
