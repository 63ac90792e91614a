"""Figures at a paper's widths and in its type, drawn with no display. Bars are 95% intervals."""

import io
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle, groupby
from math import inf, nan
from pathlib import Path
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from e2cam.evaluation.plan import EXPLAINER, OURS, RANDOM
from e2cam.evaluation.results import MEAN
from e2cam.graph.budget import Budget
from e2cam.io.files import write_atomically
from e2cam.report.tables import Row, is_reference, measure_of, printed_name

_Styles = Mapping[str, tuple[str, str]]  # by arm: a colour and a marker
_FIXED: _Styles = {EXPLAINER: ("#0072b2", "o"), OURS: ("#009e73", "D"), RANDOM: ("#d55e00", "^")}
# There are more markers than colours, so no two arms of a figure look alike.
_COLOURS = ("#cc79a7", "#e69f00", "#56b4e9", "#7f3c8d", "#8c564b", "#999999", "#bcbd22", "#009e73")
_MARKERS = "vPX*ph<s>"
_COLUMN, _PAGE = 3.3, 6.9  # the widths of a two-column paper, in inches
_PRINT: dict[Any, Any] = {
    "font.size": 7,
    "axes.titlesize": 7,
    "legend.fontsize": 6,
    "legend.frameon": False,
    "lines.markersize": 3,
    "lines.linewidth": 1,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "text.parse_math": False,  # a dollar sign is not TeX
}
_NAME_WIDTH = 0.16  # of the axis: nearer points than this would print over each other
_ZERO: dict[str, Any] = {"color": "#444444", "linewidth": 0.6, "linestyle": ":"}


@contextmanager
def saved_figure(path: Path, size: tuple[float, float], pdf: bool = False) -> Iterator[Figure]:
    with matplotlib.rc_context(_PRINT):
        figure = Figure(figsize=size, layout="constrained")
        yield figure
        figure.savefig(image := io.BytesIO(), format="png", dpi=250)
        write_atomically(path, image.getvalue())
        if pdf:
            figure.savefig(image := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
            write_atomically(path.with_suffix(".pdf"), image.getvalue())


def draw_curves(path: Path, curves: Sequence[Mapping[str, float]], best_epoch: float) -> None:
    names, epochs = dict.fromkeys(n for row in curves for n in row), [r["epoch"] for r in curves]
    with saved_figure(path, (_PAGE, 2.8)) as figure:
        for axes, measure in zip(figure.subplots(1, 2), ("loss", "auc"), strict=True):
            axes.axvline(best_epoch, color="grey", linestyle=":", label="best epoch")
            for name in (name for name in names if name.endswith(measure)):
                axes.plot(epochs, [row.get(name, nan) for row in curves], label=name)
            axes.set(xlabel="epoch", ylabel=measure)
            axes.legend()


def draw_table_figure(path: Path, kind: str, rows: Sequence[Row], pdf: bool = True) -> None:
    """`panels` shows each data set. The others show the first, which is the mean of several."""
    datasets = list(dict.fromkeys(_column(rows, "dataset")))
    datasets = [name for name in datasets if name != MEAN] if kind == "panels" else datasets[:1]
    shown = [r for r in rows if r["dataset"] in datasets and r["n"] and not is_reference(r)]
    teams, spare = _by_team(shown), zip(cycle(_COLOURS), cycle(_MARKERS))
    styles = {a: _FIXED.get(a) or next(spare) for a in dict.fromkeys(_column(shown, "pruner"))}
    change = f"change in {measure_of(rows[0])} (points)"
    height = min(8, max(2, 1.2 + 0.075 * len(shown))) if kind == "changes" else 1 + 1.8 * len(teams)
    with saved_figure(path, (_PAGE if datasets[1:] else _COLUMN, height), pdf) as figure:
        if kind == "changes":
            _changes(figure.subplots(), shown, styles, change)
            return _frame(figure, f"{rows[0]['llm']}, {printed_name(datasets[0])}{_size(shown)}")
        grid = figure.subplots(len(teams), len(datasets), sharex=True, squeeze=False)
        for line, (team, own) in zip(grid, teams.items(), strict=True):
            for axes, dataset in zip(line, datasets, strict=True):
                panel = [row for row in own if row["dataset"] == dataset]
                _panel(axes, kind, panel, styles)
                axes.set_title(f"{printed_name(dataset)}, {team}{_size(panel)}")
            line[0].set_ylabel(change)
        for axes in grid[-1]:
            axes.set_xlabel("edges masked (%)" if kind == "curve" else "tokens saved (%)")
        _frame(figure, rows[0]["llm"])


def _panel(axes: Axes, kind: str, rows: Sequence[Row], styles: _Styles) -> None:
    """A line joins an arm's budgets: for `pareto`, those that no other of its budgets beats."""

    def place(row: Row) -> Any:
        return float(Budget.parse(row["budget"]).edges) if kind == "curve" else row["tokens_saved"]

    if any(place(row) is None for row in rows):
        axes.text(0.5, 0.9, "Unknown costs are left out.", ha="center", transform=axes.transAxes)
    for arm, (colour, marker) in styles.items():
        own = sorted((r for r in rows if r["pruner"] == arm and place(r) is not None), key=place)
        joined = pareto_front(own) if kind == "pareto" else own
        points, line = list(map(place, own)), list(map(place, joined))
        is_lead = arm == EXPLAINER or EXPLAINER not in styles
        look: dict[str, Any] = {"color": colour, "zorder": 2 + is_lead}
        axes.plot(points, _column(own, "delta"), marker, label=arm, **look)
        axes.plot(line, _column(joined, "delta"), lw=1.5 if is_lead else 0.6, **look)
        if len(set(_column(rows, "budget"))) == 1:
            axes.vlines(points, *_interval(own), color=colour, alpha=0.4)
            axes.update_datalim([(0, 0)])  # or small differences in cost would look large
        elif is_lead:
            axes.fill_between(line, *_interval(joined), color=colour, alpha=0.15, lw=0)
        named_at = -inf
        for row in joined if kind == "pareto" and is_lead else ():
            if place(row) - named_at > _NAME_WIDTH * (points[-1] - points[0]):
                point = (named_at := place(row)), row["delta"]
                axes.annotate(row["budget"], point, (2, 3), textcoords="offset points", size=5)
    axes.axhline(0, **_ZERO)


def pareto_front(rows: Sequence[Row]) -> list[Row]:
    """The rows that no other beats in both tokens saved and accuracy, by tokens saved."""
    front: list[Row] = []
    for row in sorted(rows, key=lambda row: (-row["tokens_saved"], -row["delta"])):
        if not front or row["delta"] > front[-1]["delta"]:
            front.append(row)
    return front[::-1]


def _changes(axes: Axes, rows: Sequence[Row], styles: _Styles, change: str) -> None:
    teams = _by_team(rows, "budget")
    for place, (arm, (colour, marker)) in enumerate(styles.items()):
        shift = 0.7 * ((place + 0.5) / len(styles) - 0.5)
        found = [(y, r) for y, own in enumerate(teams.values()) for r in own if r["pruner"] == arm]
        heights, own = [y + shift for y, _ in found], [row for _, row in found]
        axes.hlines(heights, *_interval(own), color=colour, alpha=0.6)
        axes.plot(_column(own, "delta"), heights, marker, color=colour, label=arm)
    axes.axvline(0, **_ZERO)
    axes.set_yticks(range(len(teams)), [name.replace(", ", "\n") for name in teams])
    axes.set(xlabel=change, ylim=(len(teams) - 0.5, -0.5))


def _by_team(rows: Sequence[Row], *more: str) -> dict[str, list[Row]]:
    """Named by what tells them apart. With no rows, there is one nameless team."""
    keys = [key for key in ("topology", "agents", *more) if len(set(_column(rows, key))) > 1]
    teams = defaultdict(list)
    for row in rows:
        names = (
            "size " * (k == "agents") + printed_name(str(row[k])) for k in keys or ["topology"]
        )
        teams[", ".join(names)].append(row)
    return teams or {"": []}


def _frame(figure: Figure, source: str) -> None:
    """The title says only where the figures come from. The rest is for a caption."""
    figure.suptitle(fill(source, round(16 * figure.get_figwidth())), fontsize="medium")
    handles, names = figure.axes[0].get_legend_handles_labels()
    if handles:
        columns = max(1, round(17 * figure.get_figwidth()) // (4 + max(map(len, names))))
        figure.legend(handles, map(printed_name, names), loc="outside lower center", ncols=columns)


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
    with saved_figure(path, (_PAGE if len(panels) > 1 else _COLUMN, 3.2), pdf=True) as drawn:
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
        drawn.colorbar(image, ax=list(grid), label=key.replace("_share", " %"))
        _frame(drawn, ", ".join(llms))
