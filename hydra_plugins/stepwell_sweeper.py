"""stepwell's sweeper, where Hydra looks for one. Every Hydra program imports this file."""

from collections.abc import Mapping
from typing import Any

from hydra.plugins.sweeper import Sweeper


class StepwellSweeper(Sweeper):
    def __init__(self, params: Mapping[str, Any] | None) -> None:
        self.params = [f"{key}={values}" for key, values in (params or {}).items()]

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.hydra_context, self.run_trial, self.master = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> int:
        from stepwell.sweeps.sweep import start

        return start(self.master, self.params, arguments, self.run_trial)
