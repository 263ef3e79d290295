"""Score the best model, on the run's held-out rows or on other data."""

import contextlib
import json
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from stepwell import console, scores, startup
from stepwell.commands.arguments import model_parser
from stepwell.errors import InputError
from stepwell.run_folder import RunFolder, find_run

MOST_CLASSES_IN_A_GRID = 20


def main(arguments: Sequence[str]) -> int:
    parser = model_parser("evaluate", __doc__)
    parser.add_argument("overrides", metavar="OVERRIDE", nargs="*", help="such as data.path=new")
    parser.add_argument("--json", action="store_true", help="print only JSON")
    flags = parser.parse_intermixed_args(arguments)
    with contextlib.redirect_stdout(sys.stderr):
        found = evaluate(find_run(flags.run), flags.overrides, flags.trust_code)
    console.say(json.dumps(found, indent=2) if flags.json else _as_text(found))
    return 0


def evaluate(run: RunFolder, overrides: Sequence[str], trust_code: bool) -> dict[str, Any]:
    startup.load_tensorflow(lean=not trust_code)
    from stepwell.inference import labelled
    from stepwell.inference.trained import Trained

    trained = Trained(run, trust_code)
    rows = labelled.find(trained, overrides)
    y, outputs, skipped = labelled.numbered(trained, rows.y), [], []
    width = 1 if trained.classes else trained.model.output.shape[1]
    if y.size != rows.source.count * width:
        raise InputError(
            f"{rows.source.count:,} rows need {width} target(s) each, but y has the shape {y.shape}"
        )
    is_read: list[bool] = []
    count = math.ceil(rows.source.count / trained.signature.batch_size)
    for batch in console.tracked(rows.source.batches, count, "Scoring"):
        outputs.append(trained.outputs(batch.x))
        is_read += [not fault for fault in batch.faults]
        skipped += [f"{n} ({f})" for n, f in zip(batch.names, batch.faults, strict=True) if f]
    if not any(is_read):
        raise InputError(f"No row can be read: {console.listed(skipped, 5)}")
    if skipped:
        console.note(f"{len(skipped)} unreadable row(s) are left out: {console.listed(skipped, 5)}")
    found = scores.assess(y[is_read], np.concatenate(outputs)[is_read], trained.classes)
    found["metrics"] = {k: v if math.isfinite(v) else None for k, v in found["metrics"].items()}
    return {"data": rows.description, "rows": sum(is_read), "skipped": skipped} | found


def _as_text(found: dict[str, Any]) -> str:
    (name, value), *others = ((k, console.cell(v)) for k, v in found["metrics"].items())
    low, high = map(console.cell, found["interval"])
    parts = [
        f"{found['rows']:,} rows: {found['data']}\n{name} {value} (95% interval {low} to {high})  "
        + "  ".join(map(" ".join, others))
    ]
    if "classes" in found:
        parts.append(console.table(found["classes"]))
        names, counts = found["confusion"].values()
        if len(names) > MOST_CLASSES_IN_A_GRID:
            parts.append("The confusion matrix is in the output of --json.")
        else:
            rows = [
                {"true \\ predicted": f"{name} [{at}]"}
                | {f"[{to}]": n for to, n in enumerate(row, 1)}
                for at, (name, row) in enumerate(zip(names, counts, strict=True), 1)
            ]
            parts.append(console.table(rows))
    return "\n\n".join(parts)
