"""One table and one figure for a sweep of trainings, or of budgets."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from math import nan
from pathlib import Path
from typing import Any

import numpy as np

from e2cam.evaluation.plan import EXPLAINER, ROLE_AVERAGES
from e2cam.evaluation.statistics import mean_of_runs
from e2cam.explainer.card import CARD_FILE, Card
from e2cam.io.files import read_text, write_atomically, write_csv
from e2cam.io.results import set_aside
from e2cam.report.documents import Document
from e2cam.report.figures import draw_table_figure, saved_figure
from e2cam.report.tables import Row, cell

FORMAT = "e2cam-comparison/1"


def compare_trainings(folders: Mapping[str, Sequence[Path]], out: Path) -> Document:
    """`folders` has the explainers of each setting, one for each seed."""
    runs = {setting: [_metrics(folder) for folder in own] for setting, own in folders.items()}
    every = [run for own in runs.values() for run in own]
    metrics = [name for name in every[0] if all(name in run for run in every)]
    rows: list[dict[str, Any]] = []
    for setting, own in (runs | _role_averages(folders)).items():
        row: dict[str, Any] = {"setting": setting, "runs": len(own)}
        for name in metrics:
            columns = mean_of_runs([run.get(name, nan) for run in own]).columns(name)
            row |= columns if name in own[0] else dict.fromkeys(columns)
        rows.append(row | {"format": FORMAT})
    lines = [
        {k: cell(r, k, ".3f" * (k in metrics)) for k in ("setting", "runs", *metrics)} for r in rows
    ]
    note = "Means over the runs, with 95% t intervals. Validation tasks also chose the epoch."
    document = Document.of_lines("Trainings compared", lines, [note])
    _write(out / "comparison", rows, document)
    size = 2 + 1.8 * len(metrics), 1 + 0.2 * len(rows)
    with saved_figure(out / "comparison.png", size) as figure:
        panels = figure.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
        for axes, metric in zip(panels, metrics, strict=True):
            means, lows = (np.array([r[k] for r in rows], float) for k in (metric, f"{metric}_low"))
            axes.errorbar(means, [row["setting"] for row in rows], xerr=means - lows, fmt="o")
            axes.set(xlabel=metric, ylim=(len(rows) - 0.5, -0.5))
            axes.grid(axis="x", alpha=0.3)
    return document


def draw_budget_curve(folders: Sequence[Path], out: Path) -> list[dict[str, Any]]:
    """Its rows. There are none unless the evaluations differ only in their budget."""
    files = [path for folder in folders if (path := folder / "results.csv").exists()]
    rows = [
        {key: _number(text) for key, text in row.items()}
        for file in files
        for row in csv.DictReader(read_text(file).splitlines())
    ]
    budgets = {str(row["budget"]) for row in rows}
    settings = {(row["llm"], row["dataset"], row["topology"]) for row in rows}
    if len(budgets) < max(2, len(files)) or len(settings) > 1:
        return []
    note = "Brackets hold 95% intervals. Changes are in points, paired with the unpruned team."
    _write(out / "curve", rows, Document.of("Budgets compared", rows, [note]))
    is_grid = any(budget.startswith("E") for budget in budgets)  # which no one line runs through
    draw_table_figure(out / "curve.png", "pareto" if is_grid else "panels", rows)
    return rows


def _write(path: Path, rows: Sequence[Row], document: Document) -> None:
    """Another sweep's files move aside, with its figures."""
    earlier = path.with_suffix(".md")
    if earlier.exists() and read_text(earlier) != document.markdown():
        set_aside(list(path.parent.glob(f"{path.name}.*")), path.parent)
    write_csv(path.with_suffix(".csv"), rows)
    write_atomically(path.with_suffix(".md"), document.markdown())
    write_atomically(path.with_suffix(".tex"), document.latex())


def _number(text: str) -> Any:
    return (
        json.loads(text) if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?(e-\d+)?", text) else text or None
    )


def _metrics(folder: Path) -> dict[str, float]:
    """Losses are left out where there is anything else, since two kinds do not compare."""
    validation = Card.model_validate_json(read_text(folder / CARD_FILE)).validation
    found = {k: v for k, v in validation.items() if k.endswith("auc")}
    return (found | _test_metrics(folder, EXPLAINER)) or {"val/loss": validation["val/loss"]}


def _role_averages(folders: Mapping[str, Sequence[Path]]) -> dict[str, list[dict[str, float]]]:
    """One row, unless the settings differ in their labels. No seed changes it."""
    found = {name: _test_metrics(own[0], ROLE_AVERAGES) for name, own in folders.items()}
    rows = {f"{ROLE_AVERAGES} ({name})": [metrics] for name, metrics in found.items() if metrics}
    is_one = len({str(row) for row in rows.values()}) == 1
    return {ROLE_AVERAGES: rows.popitem()[1]} if is_one else rows


def _test_metrics(folder: Path, pruner: str) -> dict[str, float]:
    scores = folder / "scores.csv"
    return {
        f"test/{row['part']}_{name}": float(row[name])
        for row in csv.DictReader(read_text(scores).splitlines() if scores.exists() else ())
        if (row["pruner"], row["by"]) == (pruner, "all")
        for name in ("auc", "top_k")
    }
