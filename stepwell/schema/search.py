from typing import Annotated, Literal

from stepwell.schema.values import Duration, Number, Section, Seed

MOST_TRIALS = 10_000


class Sweep(Section):
    name: str
    workers: Annotated[int | Literal["auto"], Number(at_least=1, whole=True, also=("auto",))]
    """Trials at a time. `auto` fits them to the cores, memory and GPUs."""
    keep: Annotated[int | None, Number(at_least=1, whole=True, also=(None,))]
    """Keep the weights of only this many of the leaderboard's best rows."""


class Grid(Sweep):
    name: Literal["grid"]


class Search(Sweep):
    name: Literal["random", "tpe"]
    trials: Annotated[int, Number(at_least=1, at_most=MOST_TRIALS, whole=True)]
    """How many settings to try. Each is run for every swept seed and fold."""
    timeout: Duration | None
    """No new setting is tried after this long, counted per invocation."""
    prune: bool
    """Stop hopeless trials early."""
    seed: Seed
    """Seeds the sampler."""


AnySearch = Grid | Search
