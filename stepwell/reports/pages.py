"""`report.html`: one page that needs no other file, for a run or for several."""

import base64
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from stepwell import console, files, scores
from stepwell.reports import figures, findings
from stepwell.run_folder import RunFolder, SweepFolder

MOST_CURVES = 200


def _write(path: Path, template: str, **values: Any) -> None:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
    )
    pages.filters["png"] = lambda png: f"data:image/png;base64,{base64.b64encode(png).decode()}"
    pages.filters["cell"] = console.cell
    with files.writing(path) as partial:
        partial.write_text(pages.get_template(template).render(values), encoding="utf-8")


def _keep(page: Path, name: str, png: bytes) -> bytes:
    """Outside a run or sweep, the page's name comes first, since `name` may be the user's file."""
    is_ours = RunFolder(page.parent).holds_run or SweepFolder(page.parent).record.exists()
    with files.writing(page.with_name(name if is_ours else f"{page.stem}-{name}")) as partial:
        partial.write_bytes(png)
    return png


def write_run(run: RunFolder, config: dict[str, Any], changed: dict[str, Any], path: Path) -> None:
    """`changed` has the default of each setting that differs from it."""
    summary, history = run.read_summary(), run.read_metrics()
    page: dict[str, Any] = {"findings": list(findings.in_curves(history, summary, config))}
    if history:
        metric = summary["monitor"].removeprefix("val_")
        metric = metric if metric != "loss" else "accuracy" if "accuracy" in history[0] else "mae"
        rates = [row["learning_rate"] for row in history]
        is_plateau = config["scheduler.name"] == "plateau"
        drops = [n + 1 for n in range(1, len(rates)) if is_plateau and rates[n] < rates[n - 1]]
        best = summary["best_epoch"] if "val_loss" in history[0] else None
        png = figures.curves(history, metric, best, drops)
        page["curves"] = _keep(path, "curves.png", png)
    if run.predictions.exists() and summary["metrics"]:
        with np.load(run.predictions, allow_pickle=False) as saved:
            page |= _held_out(dict(saved), config, page["findings"], path)
    settings = [{"setting": k, "value": config[k], "default": v} for k, v in changed.items()]
    _write(path, "run.html", title=run.path.name, summary=summary, settings=settings, **page)


def _held_out(
    saved: dict[str, np.ndarray], config: dict[str, Any], found: list[Any], path: Path
) -> dict[str, Any]:
    split, classes, worst = str(saved["split"]), saved["classes"].tolist(), saved["mistakes"]
    y, outputs = saved[f"{split}_y"], saved[f"{split}_outputs"]
    page: dict[str, Any] = {"split": "validation" if split == "val" else "test"}
    mistakes: list[dict[str, Any]]
    if classes:
        shares = scores.per_class(outputs)
        guesses = shares.argmax(axis=1)
        shown, counts = scores.confusion(y, guesses, len(classes))
        png = figures.confusion(counts, [classes[at] for at in shown])
        page["confusion"] = _keep(path, "confusion.png", png)
        pairs = Counter(zip(y[y != guesses].tolist(), guesses[y != guesses].tolist(), strict=True))
        page["pairs"] = [
            {"true": classes[true], "predicted": classes[guess], "rows": count}
            for (true, guess), count in pairs.most_common(10)
        ]
        found += findings.in_mistakes(y, guesses, classes, config)
        mistakes = [
            {"true": classes[y[n]], "predicted": classes[guesses[n]]}
            | {"confidence": f"{shares[n].max():.0%}"}
            for n in worst
        ]
    else:
        page["scatter"] = figures.predicted_against_true(y, outputs)
        mistakes = [{"true": _values(y[n]), "predicted": _values(outputs[n])} for n in worst]
    if "thumbnails" in saved:
        return page | {
            "pictures": list(zip(map(_as_png, saved["thumbnails"]), mistakes, strict=True))
        }
    columns = saved["columns"].tolist() if "cells" in saved else ["row"]
    cells = saved.get("cells", worst[:, None]).tolist()
    # The space keeps a column named `true` apart from ours.
    named = [{f"{k} ": v for k, v in zip(columns, row, strict=True)} for row in cells]
    return page | {"mistakes": [a | b for a, b in zip(mistakes, named, strict=True)]}


def _values(row: np.ndarray) -> str:
    return console.listed([f"{value:.5g}" for value in row], 4)


def _as_png(pixels: np.ndarray) -> bytes:
    with io.BytesIO() as out:
        Image.fromarray(pixels).save(out, "png", compress_level=3)
        return out.getvalue()


def write_comparison(
    title: str,
    board: Sequence[Mapping[str, Any]],
    keys: Sequence[str],
    runs: Mapping[str, RunFolder],
    monitor: str,
    path: Path,
) -> None:
    """`board` and `runs` are in the same order, best first."""
    histories = {name: run.read_metrics() for name, run in list(runs.items())[:MOST_CURVES]}
    histories = {name: history for name, history in histories.items() if history}
    curves = histories and _keep(path, "curves.png", figures.overlaid(histories, monitor))
    scored = [
        row for row in board if row["status"] == "finished" and row[monitor] not in ("", None)
    ]
    charts = {}
    for key in keys:
        points = [
            (str(row[key]), float(row[monitor])) for row in scored if row[key] not in ("", None)
        ]
        if len({value for value, _ in points}) > 1:
            values, found = zip(*points, strict=True)
            charts[key] = figures.against(key, values, found, monitor)
    _write(
        path, "runs.html", title=title, board=board, curves=curves, charts=charts, monitor=monitor
    )


def write_sweep(sweep: SweepFolder, path: Path) -> None:
    record = sweep.read_record()
    board: list[dict[str, Any]] = list(sweep.read_leaderboard())
    keys = [key for key in record["swept"] if board and key in board[0]]
    runs = {
        f"{row['trial']}: {', '.join(filter(None, map(row.get, keys)))}": sweep.trial(
            int(row["trial"])
        )
        for row in board
    }
    for row in board:
        row |= {name: float(row[name]) for name in row if name.startswith("val_") and row[name]}
    write_comparison(sweep.path.name, board, keys, runs, record["monitor"], path)
