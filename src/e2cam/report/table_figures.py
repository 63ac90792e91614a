"""The figure that goes with a table, at a column's or a page's width. Bars are 95% intervals."""

import math
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from textwrap import fill
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from e2cam.evaluation.plan import EXPLAINER
from e2cam.evaluation.results import MEAN
from e2cam.graph.budget import Budget
from e2cam.report.documents import Row, is_reference, measure_of
from e2cam.report.drawing import COLUMN, PAGE, arm_styles, saved_figure
from e2cam.report.paper_table import printed_name

FigureKind = Literal["changes", "pareto", "curve", "panels"]
_NAME_WIDTH = 0.16  # of the axis: nearer points than this would print over each other
_ZERO: dict[str, Any] = {"color": "#444444", "linewidth": 0.6, "linestyle": ":"}
_SAVED = "tokens saved (%)"


def draw_table_figure(path: Path, kind: FigureKind, rows: Sequence[Row]) -> None:
    """Draws the first data set of `rows`, which is the mean where there are several."""
    change = f"change in {measure_of(rows[0])} (points)"
    if kind == "panels":
        return _panels(path, [row for row in rows if row["dataset"] != MEAN], change)
    dataset = rows[0]["dataset"]
    shown = [row for row in _pruned(rows) if row["dataset"] == dataset]
    height = 1.2 + 0.075 * len(shown) if kind == "changes" else 2.8
    with saved_figure(path, (COLUMN, min(8, max(2, height))), in_print=True) as figure:
        axes = figure.subplots()
        if shown:
            {"changes": _changes, "pareto": _pareto, "curve": _curve}[kind](axes, shown, change)
        _frame(figure, f"{rows[0]['llm']}, {printed_name(dataset)}{_size(shown)}")


def _panels(path: Path, rows: Sequence[Row], change: str) -> None:
    """Accuracy against cost, for each topology and data set."""
    topologies, datasets = (list(dict.fromkeys(_column(rows, k))) for k in ("topology", "dataset"))
    pruned = _pruned(rows)
    styles = arm_styles(row["pruner"] for row in pruned)
    size = PAGE if len(datasets) > 1 else COLUMN, 1 + 1.8 * len(topologies)
    with saved_figure(path, size, in_print=True) as figure:
        grid = figure.subplots(len(topologies), len(datasets), sharex=True, squeeze=False)
        for (y, x), axes in np.ndenumerate(grid):
            panel = [
                r for r in pruned if (r["topology"], r["dataset"]) == (topologies[y], datasets[x])
            ]
            for arm, (colour, marker) in styles.items():
                own = sorted(
                    (r for r in panel if r["pruner"] == arm), key=lambda r: r["tokens_saved"]
                )
                saved = _column(own, "tokens_saved")
                look: dict[str, Any] = {"ms": 2.5, "lw": 0.6}
                if arm == EXPLAINER:
                    look = {"lw": 1.5, "zorder": 3}
                    axes.fill_between(saved, *_interval(own), color=colour, alpha=0.15, lw=0)
                elif len(set(saved)) == 1:  # a rule with no budget
                    look = {"ms": 4, "lw": 0, "zorder": 4}
                axes.plot(saved, _column(own, "delta"), marker=marker, c=colour, label=arm, **look)
            axes.axhline(0, **_ZERO)
            axes.set_title(f"{printed_name(datasets[x])}, {topologies[y]}{_size(panel)}")
            axes.set(xlabel=_SAVED * (y == len(topologies) - 1), ylabel=change * (x == 0))
        _frame(figure, rows[0]["llm"])


def pareto_front(rows: Sequence[Row]) -> list[Row]:
    """The rows that no other beats in both tokens saved and accuracy, by tokens saved."""
    front: list[Row] = []
    for row in sorted(rows, key=lambda row: (-row["tokens_saved"], -row["delta"])):
        if not front or row["delta"] > front[-1]["delta"]:
            front.append(row)
    return front[::-1]


def _changes(axes: Axes, rows: Sequence[Row], change: str) -> None:
    styles = arm_styles(row["pruner"] for row in rows)
    forms = {"topology": "{}", "agents": "size {}", "budget": "{}"}
    keys = [key for key in forms if len(set(_column(rows, key))) > 1] or ["topology"]

    def name(row: Row) -> str:
        return "\n".join(printed_name(forms[key].format(row[key])) for key in keys)

    teams = list(dict.fromkeys(map(name, rows)))
    for place, (arm, (colour, marker)) in enumerate(styles.items()):
        own = [row for row in rows if row["pruner"] == arm]
        shift = 0.7 * ((place + 0.5) / len(styles) - 0.5)
        heights = [teams.index(name(row)) + shift for row in own]
        axes.hlines(heights, *_interval(own), color=colour, alpha=0.6)
        axes.plot(_column(own, "delta"), heights, marker, color=colour, label=arm)
    axes.axvline(0, **_ZERO)
    axes.set_yticks(range(len(teams)), teams)
    axes.set(xlabel=change, ylim=(len(teams) - 0.5, -0.5))


def _pareto(axes: Axes, rows: Sequence[Row], change: str) -> None:
    """A line joins the budgets of an arm that no other of its budgets beats."""
    for arm, (colour, marker) in arm_styles(row["pruner"] for row in rows).items():
        own = [row for row in rows if row["pruner"] == arm]
        saved, front = _column(own, "tokens_saved"), pareto_front(own)
        axes.vlines(saved, *_interval(own), color=colour, alpha=0.2)
        look: dict[str, Any] = {"color": colour, "zorder": 2 + (arm == EXPLAINER)}
        axes.plot(saved, _column(own, "delta"), marker, label=arm, **look)
        axes.plot(_column(front, "tokens_saved"), _column(front, "delta"), **look)
        named_at = -math.inf
        for row in front if arm == EXPLAINER else ():
            if row["tokens_saved"] - named_at > _NAME_WIDTH * (max(saved) - min(saved)):
                named_at = row["tokens_saved"]
                point = named_at, row["delta"]
                axes.annotate(row["budget"], point, (2, 3), textcoords="offset points", size=5)
    axes.axhline(0, **_ZERO)
    axes.set(xlabel=_SAVED, ylabel=change)


def _curve(axes: Axes, rows: Sequence[Row], change: str) -> None:
    def series(row: Row) -> str:
        return f"{printed_name(row['topology'])}, size {row['agents']}, {row['pruner']}"

    def masked(row: Row) -> float:
        return float(Budget.parse(row["budget"]).edges)

    for name, group in groupby(sorted(rows, key=lambda row: (series(row), masked(row))), series):
        own = list(group)
        shares = list(map(masked, own))
        (line,) = axes.plot(shares, _column(own, "delta"), "o-", label=name)
        axes.fill_between(shares, *_interval(own), color=line.get_color(), alpha=0.2, lw=0)
    axes.axhline(0, **_ZERO)
    axes.set(xlabel="edges masked (%)", ylabel=change)


def _frame(figure: Figure, source: str) -> None:
    """The title says only where the figures come from. The rest is for a caption."""
    figure.suptitle(fill(source, round(16 * figure.get_figwidth())), fontsize="medium")
    handles, names = figure.axes[0].get_legend_handles_labels()
    if handles:
        columns = max(1, round(17 * figure.get_figwidth()) // (4 + max(map(len, names))))
        figure.legend(handles, map(printed_name, names), loc="outside lower center", ncols=columns)


def _pruned(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if not is_reference(row) and row["delta"] is not None]


def _size(rows: Sequence[Row]) -> str:
    sizes = _column(rows, "n")
    return f" (n{'=' if len(set(sizes)) == 1 else '≥'}{min(sizes):,})" if sizes else ""


def _interval(rows: Sequence[Row]) -> tuple[list[Any], list[Any]]:
    return _column(rows, "delta_low"), _column(rows, "delta_high")


def _column(rows: Sequence[Row], key: str) -> list[Any]:
    return [row[key] for row in rows]


def draw_heat_map(path: Path, rows: Sequence[Row], key: str) -> None:
    """One panel for each pipeline: its features against back ends and data sets."""
    panels = {name: list(group) for name, group in groupby(rows, lambda row: row["pipeline"])}
    top = max((row[key] for row in rows if row[key] is not None), default=0) or 1
    llms = dict.fromkeys(_column(rows, "llm"))
    with saved_figure(path, (PAGE if len(panels) > 1 else COLUMN, 3.2), in_print=True) as drawn:
        grid = drawn.subplots(1, len(panels), squeeze=False)[0]
        for axes, (pipeline, own) in zip(grid, panels.items(), strict=True):
            cells = {
                (r["feature"], r["dataset"] + f"\n{r['llm']}" * (len(llms) > 1)): r[key]
                for r in own
            }
            features, settings = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
            values = np.array([[cells[f, s] for s in settings] for f in features], dtype=float)
            image = axes.imshow(values, cmap="Blues", vmin=0, vmax=top, aspect="auto")
            for (y, x), value in np.ndenumerate(values):
                text = "" if np.isnan(value) else format(value, ".2f" if top < 10 else ".0f")
                ink = "white" if value > 0.6 * top else "black"
                axes.text(x, y, text, color=ink, ha="center", va="center", size=6)
            axes.set_xticks(range(len(settings)), settings, rotation=45, ha="right")
            axes.set_yticks(range(len(features)), features)
            axes.set_title(pipeline)
        drawn.colorbar(image, ax=list(grid), label=key.replace("_", " "))
        _frame(drawn, ", ".join(llms))
