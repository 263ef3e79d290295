"""Compare the rate that the range test suggests with the best of a grid of seven."""

import contextlib
import io
import tempfile
from pathlib import Path
from statistics import mean

import numpy as np
import yaml

import stepwell
from benchmarks import harness


def accuracy_and_rate(overrides, seeds, scratch):
    """The mean validation accuracy over the seeds, and the first seed's rate."""
    scores, rates = [], []
    for seed in range(seeds):
        folder = tempfile.mkdtemp(dir=scratch)
        with contextlib.redirect_stdout(io.StringIO()):
            summary = stepwell.train([*overrides, f"seed={seed}", f"hydra.run.dir={folder}"])
        scores.append(summary["metrics"]["val_accuracy"])
        rates.append(yaml.safe_load(Path(folder, "config.yaml").read_text())["optimizer"]["lr"])
    return mean(scores), rates[0]


def main():
    flags = harness.parser_for(__doc__).parse_args()
    table = []
    with harness.scratch_folder() as scratch:
        subset = harness.fashion_subset(flags.fashion, 12_800, scratch)
        fashion = ["data=idx", f"data.path={flags.fashion}", "train.epochs=3"]
        pairs = {
            "digits, cnn, adamw": (["train.epochs=10", "data.val_split=0.3"], 1e-4),
            "Fashion-MNIST, mlp, adamw": ([*fashion, "model=mlp"], 1e-4),
            "Fashion-MNIST, mlp, sgd": (
                [*fashion, "model=mlp", "optimizer=sgd", "optimizer.momentum=0.9"],
                3e-4,
            ),
            "Fashion-MNIST subset, conv_bn, adamw": (
                [*harness.own_net("conv_bn", subset), "train.epochs=3"],
                1e-4,
            ),
        }
        for name, (overrides, lowest) in pairs.items():
            rates = [*(f"{rate:.1g}" for rate in np.geomspace(lowest, 1000 * lowest, 7)), "auto"]
            *grid, auto = (
                accuracy_and_rate([*overrides, f"optimizer.lr={rate}"], flags.repeats, scratch)
                for rate in rates
            )
            shown = [f"{score:.4f} at {rate:g}" for score, rate in (max(grid), auto)]
            table.append(
                dict(zip(("run", "best of the grid", "find-lr"), [name, *shown], strict=True))
            )
    harness.print_table("Validation accuracy", table)


if __name__ == "__main__":
    main()
