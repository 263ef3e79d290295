"""The built-in callbacks. Each offers `get_state` and `set_state`, so that a run can resume."""

from .checkpoint import Checkpoint
from .early_stopping import EarlyStopping
from .plateau import Plateau
from .tensorboard import TensorBoard

__all__ = ["Checkpoint", "EarlyStopping", "Plateau", "TensorBoard"]
