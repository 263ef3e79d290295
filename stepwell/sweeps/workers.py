"""Running trials side by side on this machine, each worker a loky process of its own."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass
from multiprocessing.synchronize import Event
from pathlib import Path

import joblib
import psutil
from joblib.externals import loky

# TensorFlow and a small model, before any data.
BYTES_PER_WORKER = 1.5e9
# TensorFlow keeps something of each model. A worker that has grown by so much is replaced.
MOST_GROWTH = 2e8


@dataclass(frozen=True)
class Task:
    """All that a worker needs to run one trial."""

    sweep: Path
    number: int
    overrides: list[str]
    """What is composed: the trial's recorded config, and what holds for this invocation."""
    typed: list[str]
    directory: str
    threads: int | None
    trials: int
    prune: bool
    started: float | None
    """When the clock of `train.time_limit` began, if not with the trial."""


# Returns why the trial failed, if it did.
RunTrial = Callable[[Task], str | None]


def visible_gpus() -> list[str]:
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in listed.split(",") if name not in ("", "-1")]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        return subprocess.check_output(command, text=True, timeout=10).split()
    return []


def count_that_fits(threads_each: int, data_bytes: int) -> int:
    free = psutil.virtual_memory().available
    # A container or a cluster job may have less than the machine.
    with contextlib.suppress(OSError, ValueError):
        group = Path("/proc/self/cgroup").read_text().strip().rpartition(":")[2].lstrip("/")
        for level in (Path(group), *Path(group).parents):
            with contextlib.suppress(OSError, ValueError):
                free = min(free, int(Path("/sys/fs/cgroup", level, "memory.max").read_text()))
    by_memory = int(free // (BYTES_PER_WORKER + 3 * data_bytes))
    return max(1, min(len(visible_gpus()) or joblib.cpu_count() // threads_each, by_memory))


def _prepare_worker(parent: int, stop: Event) -> None:
    # Ctrl-C reaches every process. The parent passes it on, once, through `stop`.
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch_parent() -> None:
        is_told = False
        while os.getppid() == parent:
            if not is_told and (is_told := stop.is_set()):
                os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch_parent, daemon=True).start()


def _run_and_weigh(run_trial: RunTrial, task: Task) -> tuple[str | None, int]:
    return run_trial(task), psutil.Process().memory_info().rss


class Worker:
    """A pool of one, since a process that dies takes its whole pool's work with it."""

    def __init__(self, gpu: str | None, stop: Event) -> None:
        self.options = {
            "initializer": _prepare_worker,
            "initargs": (os.getpid(), stop),
            "env": {"CUDA_VISIBLE_DEVICES": gpu} if gpu else {},
        }
        self.running: tuple[Task, futures.Future[tuple[str | None, int]]] | None = None
        self.pool, self.first_size = loky.ProcessPoolExecutor(1, **self.options), 0

    def collect(self) -> tuple[int, str | None]:
        assert self.running
        (task, future), self.running = self.running, None
        try:
            error, size = future.result()
        except loky.BrokenProcessPool:
            error, size = "Its process was killed, perhaps for lack of memory.", 0
        self.first_size = self.first_size or size
        if not size or size > self.first_size + MOST_GROWTH:
            self.pool.shutdown(kill_workers=True)
            self.pool, self.first_size = loky.ProcessPoolExecutor(1, **self.options), 0
        return task.number, error


class LocalWorkers:
    def __init__(self, count: int, run_trial: RunTrial, gpus: list[str]) -> None:
        self.run_trial = run_trial
        self.stop = loky.backend.get_context().Event()
        self.workers = [
            Worker(gpus[n % len(gpus)] if gpus else None, self.stop) for n in range(count)
        ]

    @property
    def has_room(self) -> bool:
        return not all(worker.running for worker in self.workers)

    def submit(self, task: Task) -> None:
        worker = next(worker for worker in self.workers if not worker.running)
        worker.running = task, worker.pool.submit(_run_and_weigh, self.run_trial, task)

    def collect(self) -> list[tuple[int, str | None]]:
        """The trials that end within a moment, each with its error."""
        busy = {worker.running[1]: worker for worker in self.workers if worker.running}
        done, _ = futures.wait(busy, 0.25, futures.FIRST_COMPLETED)
        return [busy[future].collect() for future in done]

    def interrupt(self) -> None:
        self.stop.set()

    def close(self) -> None:
        for worker in self.workers:
            worker.pool.shutdown(kill_workers=True)
