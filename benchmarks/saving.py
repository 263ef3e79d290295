"""What saving costs on `conv_bn`, and whether memory grows over 300 epochs."""

import contextlib
import io
import time
from collections import Counter
from unittest import mock

import psutil

import stepwell
from benchmarks import harness
from stepwell import startup

MEGABYTES = []


def memory_watcher():
    import keras

    def note(*_):
        MEGABYTES.append(psutil.Process().memory_info().rss / 2**20)

    return keras.callbacks.LambdaCallback(on_epoch_end=note)


def timed(owner, name, seconds):
    """Add the time spent in a method to `seconds[name]`."""
    method = getattr(owner, name)

    def call(*arguments, **named):
        started = time.perf_counter()
        result = method(*arguments, **named)
        seconds[name] += time.perf_counter() - started
        return result

    return mock.patch.object(owner, name, call)


def train(data, folder, *overrides):
    with contextlib.redirect_stdout(io.StringIO()):
        net = harness.own_net("conv_bn", data)
        stepwell.train([*net, "~callbacks.early_stopping", f"hydra.run.dir={folder}", *overrides])


def main():
    fashion = harness.parser_for(__doc__).parse_args().fashion
    startup.load_tensorflow()
    from stepwell.callbacks import Checkpoint
    from stepwell.engine.loop import Loop

    with harness.scratch_folder() as scratch:
        seconds = Counter()
        with contextlib.ExitStack() as stack:
            for owner, name in ((Loop, "fit"), (Loop, "_save"), (Checkpoint, "flush")):
                stack.enter_context(timed(owner, name, seconds))
            train(harness.fashion_subset(fashion, 12_800, scratch), f"{scratch}/cost")
        total = seconds.pop("fit")
        names = {"_save": "checkpoints", "flush": ".keras files"}
        shares = {names[name]: f"{100 * spent / total:.2f}%" for name, spent in seconds.items()}
        harness.print_table(f"Share of {total:.0f} s of training, over 30 epochs", [shares])
        watcher = f"+callbacks.memory._target_={__name__}.memory_watcher"
        small = harness.fashion_subset(fashion, 1280, scratch)
        train(small, f"{scratch}/memory", "train.epochs=300", watcher)
    after = {f"epoch {n}": f"{MEGABYTES[n - 1]:.0f}" for n in (10, 50, 100, 200, 300)}
    harness.print_table("Memory in MB", [after])


if __name__ == "__main__":
    main()
