from pathlib import PurePath
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator

from stepwell.errors import suggest
from stepwell.monitor import EXTRA_METRICS, METRICS, extras_for, metric_names, task_of
from stepwell.schema.values import (
    Count,
    Duration,
    Number,
    OneOrMore,
    Section,
    ShareBelowOne,
    one_of,
    show,
)

LOSSES = {"classification": ("cross_entropy", "focal"), "regression": ("mse", "mae", "huber")}


def _metric(given: str) -> str:
    if not task_of(name := given.lower()):
        raise ValueError(f"cannot hold '{given}'. {suggest(name, EXTRA_METRICS)}")
    return name


def _monitor(given: str) -> str:
    name = given.lower()
    known = {"auto", *(n for task in METRICS for n in metric_names(task, extras_for(task)))}
    if name not in known and not (name.startswith("val_") and task_of(name[4:])):
        raise ValueError(f"cannot be '{given}'. {suggest(name, known)}")
    return name


def _switch(given: object) -> object:
    if str(given).lower() == "auto":
        return "auto"
    if not isinstance(given, bool):
        raise ValueError(f"must be auto, true or false, got {show(given)}")
    return given


class Train(Section):
    epochs: Annotated[
        int | Literal["auto"], Number(at_least=1, at_most=1_000_000, whole=True, also=("auto",))
    ]
    """Passes over the training rows. `auto` takes fewer, the more rows there are."""
    batch_size: Count
    """Rows in each forward pass."""
    monitor: Annotated[str, AfterValidator(_monitor)]
    """The metric that everything follows. `auto`: `val_accuracy`; `val_loss` for regression."""
    loss: Annotated[str, one_of("auto", *LOSSES["classification"], *LOSSES["regression"])]
    """`cross_entropy` or `focal`; `mse`, `mae` or `huber`. `auto` takes the task's first."""
    metrics: Annotated[list[Annotated[str, AfterValidator(_metric)]], OneOrMore]
    """Further scores of the held-out rows: `f1`, `auc`, `top_K_accuracy`, `r2`."""
    class_weights: Annotated[str, one_of("none", "balanced")]
    """`balanced` gives each class the same weight in the training loss."""
    precision: Annotated[str, one_of("auto", "float32", "bfloat16", "float16")]
    """What the layers compute in. Weights stay float32."""
    threads: Annotated[
        int | Literal["auto"], Number(at_least=1, at_most=1024, whole=True, also=("auto",))
    ]
    """Processor threads."""
    kernels: Annotated[bool | Literal["auto"], BeforeValidator(_switch)]
    """Use stepwell's compiled kernels, on Linux x86-64 CPUs. `auto` does unless epochs are tiny."""
    loss_scale: Annotated[
        float | Literal["dynamic", "off"] | None, Number(above=0, also=("dynamic", "off", None))
    ]
    """A fixed factor, `dynamic` or `off`. Unset, it is dynamic with `float16` and off otherwise."""
    clip_norm: Annotated[float | None, Number(above=0, also=(None,))]
    """The largest global norm that the gradient may have."""
    accumulate: Count
    """Batches in each optimizer step."""
    ema: Annotated[float | None, Number(above=0, below=1, also=(None,))]
    """The decay per step of an average of the weights, which is then scored and saved."""
    label_smoothing: ShareBelowOne
    """The share of each training label that is spread over all classes."""
    deterministic: bool
    """Use TensorFlow's deterministic ops. A GPU needs this to repeat a run bit for bit."""
    strategy: Annotated[str, one_of("none", "mirrored", "multi_worker")]
    """Share each batch among this machine's devices, or among the workers in `TF_CONFIG`."""
    time_limit: Duration | None
    """Save and exit with status 75 after this long (`90s`, `2h`), counted per invocation."""
    checkpoint_every: Duration
    """The longest time between checkpoints."""


def _inside_run_folder(given: str) -> str:
    path = PurePath(given)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(
            f"must be a folder inside the run folder, got '{given}'. "
            "To move the whole run, set hydra.run.dir."
        )
    if path.parts[0] == "checkpoints":
        raise ValueError("cannot be in 'checkpoints', which holds what resume needs")
    return given


class Paths(Section):
    saved_models_dir: Annotated[str, AfterValidator(_inside_run_folder)]
    """Where the `.keras` files go, inside the run folder."""
    logs_dir: Annotated[str, AfterValidator(_inside_run_folder)]
    """Where TensorBoard's files go, inside the run folder."""
