"""The figure that goes with a reproduced table. Bars and bands are 95% intervals."""

import math
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from e2cam.evaluation.plan import EXPLAINER
from e2cam.evaluation.results import MEAN
from e2cam.graph.budget import Budget
from e2cam.report.documents import Row, is_reference
from e2cam.report.drawing import arm_styles, saved_figure

_NAME_WIDTH = 0.07  # of the axis: nearer points than this would print over each other
_CHANGE = "paired change in accuracy (points, 95% interval)"


def draw_table_figure(
    path: Path,
    kind: Literal["changes", "pareto", "curve", "panels"],
    title: str,
    rows: Sequence[Row],
) -> None:
    """Draws the first data set of `rows`, which is the mean where there are several."""
    if kind == "panels":
        return _panels(path, title, [row for row in rows if row["dataset"] != MEAN])
    dataset = rows[0]["dataset"]
    pruned = [row for row in rows if not is_reference(row) and row["delta"] is not None]
    shown = [row for row in pruned if row["dataset"] == dataset]
    with saved_figure(path, (8, 5.2)) as figure:
        axes = figure.subplots()
        if shown:
            {"changes": _changes, "pareto": _pareto, "curve": _curve}[kind](axes, shown)
            axes.legend(fontsize="small")
        size = shown[0]["n"] if shown else 0
        axes.set_title(f"{title}\n{rows[0]['llm']}, {dataset} (n={size:,})", fontsize="medium")


def _panels(path: Path, title: str, rows: Sequence[Row]) -> None:
    """Accuracy against cost, for each topology and data set."""
    topologies, datasets = (list(dict.fromkeys(_column(rows, k))) for k in ("topology", "dataset"))
    pruned = [row for row in rows if not is_reference(row) and row["delta"] is not None]
    styles = arm_styles(row["pruner"] for row in pruned)
    with saved_figure(path, (1.6 + 3.3 * len(datasets), 0.6 + 2.8 * len(topologies))) as figure:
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
                look: dict[str, Any] = {"ms": 3.5, "lw": 0.9}
                if arm == EXPLAINER:
                    look = {"ms": 4.5, "lw": 2.2, "zorder": 3}
                elif len(set(saved)) == 1:  # a rule with no budget
                    look = {"ms": 8, "lw": 0, "zorder": 4, "mec": "white", "mew": 0.5}
                axes.plot(saved, _column(own, "delta"), marker=marker, c=colour, label=arm, **look)
                if arm == EXPLAINER:
                    band = _column(own, "delta_low"), _column(own, "delta_high")
                    axes.fill_between(saved, *band, color=colour, alpha=0.15, lw=0)
            axes.axhline(0, color="#444444", linewidth=0.8, linestyle=":")
            size = f" (n={panel[0]['n']:,})" if panel else ""
            axes.set_title(f"{datasets[x]}, {topologies[y]}{size}", fontsize="medium")
        figure.legend(
            *axes.get_legend_handles_labels(), loc="outside right center", fontsize="small"
        )
        figure.suptitle(f"{title} ({rows[0]['llm']})")
        figure.supxlabel("tokens saved (%)", fontsize="medium")
        measure = "agreement" if "agreement" in rows[0] else "accuracy"
        figure.supylabel(f"change in {measure} (points, 95% band)", fontsize="medium")


def pareto_front(rows: Sequence[Row]) -> list[Row]:
    """The rows that no other beats in both tokens saved and accuracy, by tokens saved."""
    front: list[Row] = []
    for row in sorted(rows, key=lambda row: (-row["tokens_saved"], -row["delta"])):
        if not front or row["delta"] > front[-1]["delta"]:
            front.append(row)
    return front[::-1]


def _changes(axes: Axes, rows: Sequence[Row]) -> None:
    styles = arm_styles(row["pruner"] for row in rows)
    teams = list(dict.fromkeys(map(_team_name, rows)))
    for place, (arm, (colour, marker)) in enumerate(styles.items()):
        own = [row for row in rows if row["pruner"] == arm]
        shift = 0.6 * ((place + 0.5) / len(styles) - 0.5)
        heights = [teams.index(_team_name(row)) + shift for row in own]
        low, high = _column(own, "delta_low"), _column(own, "delta_high")
        axes.hlines(heights, low, high, color=colour, alpha=0.6)
        axes.plot(_column(own, "delta"), heights, marker, color=colour, label=arm)
    axes.axvline(0, color="#444444", linewidth=0.8, linestyle=":")
    axes.set_yticks(range(len(teams)), teams)
    axes.set(xlabel=_CHANGE, ylim=(len(teams) - 0.5, -0.5))


def _pareto(axes: Axes, rows: Sequence[Row]) -> None:
    for arm, (colour, marker) in arm_styles(row["pruner"] for row in rows).items():
        own = [row for row in rows if row["pruner"] == arm]
        saved, front = _column(own, "tokens_saved"), pareto_front(own)
        low, high = _column(own, "delta_low"), _column(own, "delta_high")
        axes.vlines(saved, low, high, color=colour, alpha=0.25)
        axes.plot(saved, _column(own, "delta"), marker, color=colour, alpha=0.8, label=arm)
        line = _column(front, "tokens_saved"), _column(front, "delta")
        axes.plot(*line, color=colour, linewidth=1, label=f"{arm}: Pareto front")
        named_at = -math.inf
        for row in front if arm == EXPLAINER else ():
            if row["tokens_saved"] - named_at > _NAME_WIDTH * (max(saved) - min(saved)):
                named_at = row["tokens_saved"]
                point = named_at, row["delta"]
                axes.annotate(row["budget"], point, (3, 5), textcoords="offset points", size=7)
    axes.axhline(0, color="#444444", linewidth=0.8, linestyle=":")
    axes.set(xlabel="tokens saved (%)", ylabel=_CHANGE)


def _curve(axes: Axes, rows: Sequence[Row]) -> None:
    def series(row: Row) -> str:
        return f"{row['topology']}, {row['agents']} agents, {row['pruner']}"

    def masked(row: Row) -> float:
        return float(Budget.parse(row["budget"]).edges)

    for name, group in groupby(sorted(rows, key=lambda row: (series(row), masked(row))), series):
        own = list(group)
        shares = list(map(masked, own))
        (line,) = axes.plot(shares, _column(own, "delta"), "o-", label=name)
        low, high = _column(own, "delta_low"), _column(own, "delta_high")
        axes.fill_between(shares, low, high, color=line.get_color(), alpha=0.2)
    axes.axhline(0, color="#444444", linewidth=0.8, linestyle=":")
    axes.set(xlabel="edges masked (%)", ylabel=_CHANGE)


def _team_name(row: Row) -> str:
    return f"{row['topology']}, size {row['agents']}\n{row['budget']}".strip()


def _column(rows: Sequence[Row], key: str) -> list[float]:
    return [row[key] for row in rows]


def draw_heat_map(path: Path, title: str, rows: Sequence[Row], key: str) -> None:
    """One panel for each pipeline: its features against back ends and data sets."""
    panels = {name: list(group) for name, group in groupby(rows, lambda row: row["pipeline"])}
    top = max((row[key] for row in rows if row[key] is not None), default=0) or 1
    columns = len({(row["llm"], row["dataset"]) for row in rows})
    with saved_figure(path, (len(panels) * (3.5 + 0.7 * columns), 6)) as drawn:
        grid = drawn.subplots(1, len(panels), squeeze=False)[0]
        for axes, (pipeline, own) in zip(grid, panels.items(), strict=True):
            cells = {(row["feature"], f"{row['dataset']}\n{row['llm']}"): row[key] for row in own}
            features, settings = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
            values = np.array([[cells[f, s] for s in settings] for f in features], dtype=float)
            image = axes.imshow(values, cmap="Blues", vmin=0, vmax=top, aspect="auto")
            for (y, x), value in np.ndenumerate(values):
                text = "" if np.isnan(value) else format(value, ".2f" if top < 10 else ".0f")
                ink = "white" if value > 0.6 * top else "black"
                axes.text(x, y, text, color=ink, ha="center", va="center", size=8)
            axes.set_xticks(range(len(settings)), settings, rotation=45, ha="right", size=8)
            axes.set_yticks(range(len(features)), features)
            axes.set_title(pipeline, fontsize="medium")
        drawn.colorbar(image, ax=list(grid), label=key.replace("_", " "))
        drawn.suptitle(title)
