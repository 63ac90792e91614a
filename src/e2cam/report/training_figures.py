"""The figures of one training, and of a sweep of them."""

from collections.abc import Mapping, Sequence
from math import nan
from pathlib import Path
from typing import Any

from e2cam.report.drawing import saved_figure


def draw_curves(path: Path, curves: Sequence[Mapping[str, float]], best_epoch: float) -> None:
    names = dict.fromkeys(name for row in curves for name in row)
    with saved_figure(path, (9, 3.6)) as figure:
        for axes, measure in zip(figure.subplots(1, 2), ("loss", "auc"), strict=True):
            axes.axvline(best_epoch, color="grey", linestyle=":", label="best epoch")
            for name in (name for name in names if name.endswith(measure)):
                axes.plot(
                    [r["epoch"] for r in curves], [r.get(name, nan) for r in curves], label=name
                )
            axes.set(xlabel="epoch", ylabel=measure)
            axes.legend()


def draw_comparison(path: Path, rows: Sequence[Mapping[str, Any]], metrics: Sequence[str]) -> None:
    """A panel for each metric, and a line for each row's mean and interval."""
    with saved_figure(path, (2.5 + 2.4 * len(metrics), 1.2 + 0.3 * len(rows))) as figure:
        panels = figure.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
        for axes, metric in zip(panels, metrics, strict=True):
            for place, row in enumerate(rows):
                if row[f"{metric}_low"] is not None:
                    axes.hlines(place, row[f"{metric}_low"], row[f"{metric}_high"], "#0072b2")
                if row[metric] is not None:
                    axes.plot(row[metric], place, "o", color="#0072b2")
            axes.set(xlabel=metric)
            axes.grid(axis="x", alpha=0.3)
        panels[0].set_yticks(range(len(rows)), [row["setting"] for row in rows])
        panels[0].invert_yaxis()
