from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from stepwell.schema.values import (
    CodeReference,
    CountFromZero,
    Length,
    NotNegative,
    Number,
    OneOrMore,
    Positive,
    Section,
    Share,
)

Factor = Annotated[float, Number(above=0, below=1)]


class Scheduler(Section):
    name: str
    warmup: Length
    """How long the rate climbs to its peak: epochs (`10`), steps (`500steps`) or `10%`."""


class Constant(Scheduler):
    name: Literal["constant"]


class Plateau(Scheduler):
    name: Literal["plateau"]
    factor: Factor
    """What each drop multiplies the rate by."""
    patience: CountFromZero
    """Epochs without improvement before a drop."""
    min_lr: NotNegative
    """No drop goes below this rate."""
    cooldown: CountFromZero
    """Epochs after a drop before counting starts again."""
    min_delta: NotNegative
    """A smaller gain is no improvement."""


class Held(Scheduler):
    hold: Length
    """How long the rate stays at its peak before it decays."""


class Linear(Held):
    name: Literal["linear"]
    final: Share
    """The rate at the end, as a share of the peak."""


class Exponential(Held):
    name: Literal["exponential"]
    final: Annotated[float, Number(above=0, at_most=1)]
    """The rate at the end, as a share of the peak."""


class Restarting(Held):
    final: Share
    """The rate at the end of each cycle, as a share of the cycle's peak."""
    restarts: Annotated[int, Number(at_least=0, at_most=10_000, whole=True)]
    """How often the decay starts again."""
    restart_growth: Positive
    """Each cycle's length, as a multiple of the one before."""
    restart_peak: Annotated[float, Number(above=0, at_most=1)]
    """Each cycle's peak, as a share of the one before."""


class Cosine(Restarting):
    name: Literal["cosine"]


class Polynomial(Restarting):
    name: Literal["polynomial"]
    power: Positive
    """The exponent of the decay."""


class InverseSqrt(Held):
    name: Literal["inverse_sqrt"]
    timescale: Length | None
    """The rate halves over three of these. `null`: the warm-up, or one epoch without one."""


class Step(Scheduler):
    name: Literal["step"]
    every: Length
    """The distance between drops, counted from the start of the run."""
    factor: Factor
    """What each drop multiplies the rate by."""


class Piecewise(Scheduler):
    name: Literal["piecewise"]
    milestones: Annotated[list[Length], OneOrMore]
    """Where the rate changes, counted from the start of the run."""
    factors: Annotated[list[NotNegative], OneOrMore]
    """The rate from each milestone on, as a share of the peak."""

    @model_validator(mode="after")
    def _pair_up(self) -> Self:
        if len(self.milestones) != len(self.factors):
            raise ValueError(
                f"scheduler.factors needs a value for each of the {len(self.milestones)} "
                f"scheduler.milestones, got {self.factors}"
            )
        return self


class OneCycle(Scheduler):
    name: Literal["one_cycle"]
    rise: Length
    """How long the rate climbs to its peak, along a cosine."""
    start: Share
    """The first rate, as a share of the peak."""
    final: Share
    """The rate at the end, as a share of the peak."""


class CustomScheduler(Scheduler):
    name: Literal["custom"]
    path: CodeReference
    """`file.py:curve`, where `curve(step, total_steps)` returns a share of the peak."""
    args: dict[str, Any]
    """Further keyword arguments for the function."""


AnyScheduler = (
    Constant
    | Plateau
    | Linear
    | Exponential
    | Cosine
    | Polynomial
    | InverseSqrt
    | Step
    | Piecewise
    | OneCycle
    | CustomScheduler
)
