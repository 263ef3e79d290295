from pathlib import PurePath
from typing import Annotated, Literal

from pydantic import AfterValidator

from stepwell.monitor import METRICS, metric_names
from stepwell.schema.values import Count, Duration, Number, Section, ShareBelowOne, one_of

MONITORS = dict.fromkeys(name for task in METRICS for name in metric_names(task))


class Train(Section):
    epochs: Annotated[int, Number(at_least=1, at_most=1_000_000, whole=True)]
    """Passes over the training rows."""
    batch_size: Count
    """Rows in each forward pass."""
    monitor: Annotated[str, one_of("auto", *MONITORS)]
    """The metric that everything follows. `auto`: `val_accuracy`; `val_loss` for regression."""
    precision: Annotated[str, one_of("auto", "float32", "bfloat16", "float16")]
    """What the layers compute in. Weights stay float32."""
    threads: Annotated[
        int | Literal["auto"], Number(at_least=1, at_most=1024, whole=True, also=("auto",))
    ]
    """Processor threads."""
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
    time_limit: Duration | None
    """Save and exit with status 75 after this long (`90s`, `2h`), counted per invocation."""
    checkpoint_every: Duration
    """The longest time between checkpoints inside one epoch."""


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
