"""Line charts, for the terminal or as a picture or table in a file."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stepwell import files
from stepwell.errors import InputError

MARKS = "*o+x#@%&=~^"
HEIGHT = 15


@dataclass(frozen=True)
class Chart:
    x_label: str
    y_label: str
    lines: dict[str, tuple[np.ndarray, np.ndarray]]
    log_x: bool = False
    log_y: bool = False
    marked_x: float | None = None

    def as_text(self) -> str:
        width = min(shutil.get_terminal_size().columns, 100) - 12
        along, up = (np.log10 if is_log else np.asarray for is_log in (self.log_x, self.log_y))
        xs, ys = (np.concatenate(values) for values in zip(*self.lines.values(), strict=True))
        low, high = (ys[ys > 0].min() if self.log_y else min(ys.min(), 0)), ys.max()
        columns = np.linspace(along(xs.min()), along(xs.max()), width)
        grid = np.full((HEIGHT, width), " ")
        if self.marked_x:
            grid[:, np.abs(columns - along(self.marked_x)).argmin()] = ":"
        legend = []
        for index, (name, (x, y)) in enumerate(self.lines.items()):
            drawn = np.flatnonzero(columns <= along(x[-1]) + 1e-9)
            values = up(np.maximum(np.interp(columns[drawn], along(x), y), low))
            rows = np.interp(values, [up(low), up(high)], [HEIGHT - 1, 0]).round().astype(int)
            grid[rows, drawn] = mark = MARKS[index % len(MARKS)]
            legend.append(f"{mark} {name}")
        levels = (np.geomspace if self.log_y else np.linspace)(high, low, HEIGHT)
        labels = [f"{level:.3g}" if row % 7 == 0 else "" for row, level in enumerate(levels)]
        first, last = f"{xs.min():.6g}", f"{xs.max():.6g}"
        return "\n".join(
            [
                self.y_label,
                *(
                    f"{label:>9} |{''.join(row)}".rstrip()
                    for label, row in zip(labels, grid, strict=True)
                ),
                f"{'':9} +{'-' * width}",
                f"{'':11}{first}{self.x_label:^{width - len(first) - len(last)}}{last}",
                *(f"{'':11}{entry}" for entry in legend),
            ]
        )

    def save(self, path: Path) -> None:
        check_output(path)
        with files.writing(path) as partial:
            (self._write_table if path.suffix.lower() == ".csv" else self._draw)(partial)

    def _write_table(self, path: Path) -> None:
        rows: dict[float, dict[str, float]] = {}
        for name, (xs, ys) in self.lines.items():
            column = name if len(self.lines) > 1 else self.y_label.replace(" ", "_")
            for x, y in zip(xs.tolist(), ys.tolist(), strict=True):
                rows.setdefault(x, {self.x_label.replace(" ", "_"): x})[column] = y
        path.write_text(files.csv_text([rows[x] for x in sorted(rows)]), encoding="utf-8")

    def _draw(self, path: Path) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(7, 3.2), dpi=110, layout="constrained")
        axes = figure.subplots()
        for name, (x, y) in self.lines.items():
            # A pair of dollar signs would start a formula.
            axes.plot(x, y, label=name.replace("$", r"\$"))
        if self.marked_x:
            axes.axvline(self.marked_x, color="grey", linestyle=":")
        axes.set(xlabel=self.x_label, ylabel=self.y_label)
        axes.set(xscale="log" if self.log_x else "linear", yscale="log" if self.log_y else "linear")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        figure.legend(loc="outside right upper", frameon=False, fontsize="small")
        figure.savefig(path)


def check_output(path: Path | None) -> None:
    if path and path.suffix.lower() not in (".png", ".svg", ".csv"):
        raise InputError(f"-o must name a .png, .svg or .csv file, got {path}")
