"""Time stepwell, with default settings, beside the four peers on the same nets."""

import sys
import tempfile
from statistics import geometric_mean, mean, median
from typing import NamedTuple

import numpy as np

from benchmarks import harness
from benchmarks.peers import PEERS


class Work(NamedTuple):
    net: str
    rows: int = 12_800
    batch_size: int = 128
    epochs: int = 3


WORK = {
    "mlp": Work("mlp", rows=51_200, epochs=6),
    **{net: Work(net) for net in ("cnn", "conv_bn", "separable")},
    **{net: Work(net) for net in ("residual", "subclassed", "attention")},
    "conv_bn/32": Work("conv_bn", batch_size=32),
    "conv_bn/512": Work("conv_bn", batch_size=512),
    "finetune": Work("finetune", rows=128, batch_size=32),
    "embeddings": Work("embeddings", rows=25_600, batch_size=512),
}
# For these two only the time counts: the images are blown up to 224 pixels, or hashed to four ids.
RECAST = {
    "finetune": lambda x: x.repeat(8, 1).repeat(8, 2).repeat(3, 3),
    "embeddings": lambda x: (x.reshape(len(x), 4, -1) @ np.arange(196) % 200_000).astype(np.int32),
}
FIGURES = {
    "epoch": ("Seconds per epoch, after the first", ".2f"),
    "process": ("Seconds for the whole process", ".1f"),
    "memory": ("Peak memory in MB", ".0f"),
    "accuracy": ("Validation accuracy after the last epoch", ".3f"),
}


def data_for(work, fashion, scratch):
    path = harness.fashion_subset(
        fashion, work.rows, scratch, min(work.rows // 4, harness.VALIDATION_ROWS)
    )
    if work.net not in RECAST:
        return path
    arrays = {k: RECAST[work.net](v) if k[0] == "x" else v for k, v in np.load(path).items()}
    np.savez(path := path.with_stem(work.net), **arrays)
    return path


def run_once(who, work, data, scratch, overrides=()):
    folder = tempfile.mkdtemp(dir=scratch)
    if who == "stepwell":
        # The peers' rate is constant too.
        settings = [f"train.epochs={work.epochs}", f"train.batch_size={work.batch_size}"]
        settings += ["scheduler=constant", f"hydra.run.dir={folder}", *overrides]
        command = [*harness.STEPWELL, "train", *harness.own_net(work.net, data), *settings]
    else:
        command = [sys.executable, "-m", "benchmarks.peers", who, work.net, data, folder]
        command += [work.epochs, work.batch_size]
    cost = harness.run_process(*command)
    return {
        "folder": folder,
        "epoch": mean(harness.column(folder, "seconds")[1:]),
        "process": cost.seconds,
        "memory": cost.megabytes,
        "accuracy": harness.column(folder, "val_accuracy")[-1],
    }


def report(results, peers):
    for figure, (title, style) in FIGURES.items():
        medians = {
            name: {who: median(run[figure] for run in runs) for who, runs in by_who.items()}
            for name, by_who in results.items()
        }
        rows = [
            {"net": name} | {who: f"{v:{style}}" for who, v in m.items()}
            for name, m in medians.items()
        ]
        if figure in ("epoch", "process") and peers:
            rows.append(dict.fromkeys(rows[0], "") | {"net": "geometric mean"})
            for label, among in ((peers[0], peers[:1]), ("fastest peer", peers)):
                ratios = [min(m[who] for who in among) / m["stepwell"] for m in medians.values()]
                for row, ratio in zip(rows, [*ratios, geometric_mean(ratios)], strict=True):
                    row[f"× {label}"] = f"{ratio:.2f}"
        harness.print_table(title, rows)


def add_flags(parser):
    parser.add_argument("--nets", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))


def run(flags):
    results = {name: {who: [] for who in [*flags.peers, "stepwell"]} for name in flags.nets}
    with harness.scratch_folder() as scratch:
        for name, by_who in results.items():
            data = data_for(WORK[name], flags.fashion, scratch)
            # In turns, so that a slow spell of the machine falls on all alike.
            for _ in range(flags.repeats):
                for who, runs in by_who.items():
                    runs.append(run_once(who, WORK[name], data, scratch))
                    print(name, who, runs[-1], file=sys.stderr)
    report(results, flags.peers)
