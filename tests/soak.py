"""Kill a run again and again, and compare its result with an undisturbed run's.

python -m tests.soak [--kills 50] [--seed 0] [OVERRIDE...]
"""

import argparse
import multiprocessing
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from stepwell import cli, startup
from tests.helpers import Run, assert_same_result

SETTINGS = (
    *("scheduler=plateau", "scheduler.patience=2", "scheduler.factor=0.8"),
    *("~callbacks.early_stopping", "train.checkpoint_every=0.02s"),
    *("train.precision=float32", "train.threads=1"),
)


def _train(arguments, environment):
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(cli.main(["train", *arguments]))


def start(*arguments):
    """A real process, forked from one that has paid for the imports already."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["stepwell.engine.training"])
    process = context.Process(target=_train, args=(arguments, dict(os.environ)))
    process.start()
    return process


def wait_for(process, condition):
    while process.is_alive() and not condition():
        time.sleep(0.0002)


def kill_at_random(process, folder, chance, longest_wait):
    """Returns whether the kill came in the middle of a save."""

    def partial_files():
        return [*folder.glob(f"*/.partial-{process.pid}-*")]

    wait_for(process, partial_files)
    time.sleep(chance.uniform(0, longest_wait))
    if chance.random() < 0.4:
        wait_for(process, partial_files)
    process.kill()
    process.join()
    return bool(partial_files())


def soak(root, overrides, kills, seed, longest_wait=0.15):
    """Returns how many kills hit a live run, and how many of those a save."""
    chance, killed = random.Random(seed), Run(Path(root, "killed"))
    hits = []
    for _ in range(kills):
        process = start(*SETTINGS, *overrides, f"hydra.run.dir={killed}")
        in_a_save = kill_at_random(process, killed.folder, chance, longest_wait)
        assert process.exitcode <= 0, "the run could not go on"
        hits += [in_a_save] * (process.exitcode < 0)
    runs = (killed, Run(Path(root, "undisturbed")))
    for run in runs:
        process = start(*SETTINGS, *overrides, f"hydra.run.dir={run}")
        process.join()
        assert process.exitcode == 0
    assert_same_result(*runs)
    return len(hits), sum(hits)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("overrides", nargs="*", default=["model=cnn", "train.epochs=150"])
    flags = parser.parse_args()
    startup.load_tensorflow()
    with tempfile.TemporaryDirectory() as scratch:
        live, saving = soak(scratch, flags.overrides, flags.kills, flags.seed)
    print(f"Identical after {live} kills, {saving} of them in the middle of a save.")
