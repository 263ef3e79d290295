from typing import Annotated, Any, Literal, Self

from pydantic import field_validator, model_validator

from stepwell.schema.values import (
    Count,
    NotNegative,
    Number,
    OneOrMore,
    Positive,
    Section,
    Share,
    ShareBelowOne,
)

# Arguments of Keras' optimizers that stepwell applies around every optimizer.
OWNED_ARGUMENTS = {
    "learning_rate": "optimizer.lr",
    "weight_decay": "optimizer.weight_decay",
    "global_clipnorm": "train.clip_norm",
    "use_ema": "train.ema",
    "ema_momentum": "train.ema",
    "ema_overwrite_frequency": "train.ema",
    "loss_scale_factor": "train.loss_scale",
    "gradient_accumulation_steps": "train.accumulate",
}


class Optimizer(Section):
    name: str
    lr: Annotated[float | Literal["auto"], Number(above=0, also=("auto",))]
    """The peak rate. `auto` runs a range test first."""
    weight_decay: NotNegative
    """Decoupled in `adamw`, `muon` and `keras`; added to the gradient in `adam` and `sgd`."""
    no_decay: Annotated[list[str], OneOrMore]
    """Name patterns of the weights that are spared weight decay. `[]` decays all."""
    lr_multipliers: dict[str, Positive]
    """A factor on the rate for each name pattern. The first that fits a weight applies."""


class Moments(Section):
    beta1: ShareBelowOne
    """The decay of the gradient's running mean."""
    beta2: ShareBelowOne
    """The decay of the squared gradient's running mean."""
    epsilon: Positive
    """Added to the denominator, after bias correction."""


class Sparse(Moments):
    lr: Positive
    """The embedding tables' peak rate."""
    weight_decay: NotNegative
    """Decoupled decay of the rows in the batch."""


class Adam(Moments, Optimizer):
    name: Literal["adam", "adamw"]
    amsgrad: bool
    """Divide by the largest second moment so far."""
    maximize: bool
    """Climb the gradient."""


class AdamSparse(Adam):
    name: Literal["adam_sparse"]  # type: ignore[assignment]
    sparse: Sparse


class Sgd(Optimizer):
    name: Literal["sgd"]
    momentum: ShareBelowOne
    """The decay of the velocity."""
    dampening: Share
    """The share of each gradient that is kept out of the velocity."""
    nesterov: bool
    """Look ahead along the velocity."""
    maximize: bool
    """Climb the gradient."""

    @model_validator(mode="after")
    def _check_momentum(self) -> Self:
        if self.nesterov and (self.momentum == 0 or self.dampening != 0):
            raise ValueError(
                "optimizer.nesterov needs optimizer.momentum above 0 and optimizer.dampening=0, "
                f"got {self.momentum} and {self.dampening}"
            )
        return self


class SgdSparse(Sgd):
    name: Literal["sgd_sparse"]  # type: ignore[assignment]
    sparse: Sparse


class Muon(Moments, Optimizer):
    name: Literal["muon"]
    momentum: ShareBelowOne
    """The decay of the velocity that is orthogonalised."""
    nesterov: bool
    """Look ahead along the velocity."""
    newton_schulz_steps: Count
    """Iterations of the orthogonalisation."""


class KerasOptimizer(Optimizer):
    name: Literal["keras"]
    class_name: str
    """A class in `keras.optimizers`."""
    args: dict[str, Any]
    """Its keyword arguments."""

    @field_validator("args")
    @classmethod
    def _one_owner_each(cls, args: dict[str, Any]) -> dict[str, Any]:
        for name in args.keys() & OWNED_ARGUMENTS:
            raise ValueError(f"cannot hold {name}. Set {OWNED_ARGUMENTS[name]} instead.")
        return args


AnyOptimizer = Adam | AdamSparse | Sgd | SgdSparse | Muon | KerasOptimizer
