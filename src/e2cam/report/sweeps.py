"""One table and one figure for a sweep of trainings, or of budgets."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from math import nan
from pathlib import Path
from typing import Any

from e2cam.evaluation.plan import EXPLAINER, ROLE_AVERAGES
from e2cam.evaluation.statistics import mean_of_runs
from e2cam.explainer.card import CARD_FILE, Card
from e2cam.io.files import read_text, write_atomically, write_csv
from e2cam.report.documents import Document, estimate
from e2cam.report.table_figures import draw_table_figure
from e2cam.report.training_figures import draw_comparison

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
        {"setting": r["setting"], "runs": str(r["runs"])}
        | {m: estimate(r, m, ".3f") for m in metrics}
        for r in rows
    ]
    note = "Means over the runs, with 95% t intervals. Validation tasks also chose the epoch."
    document = Document.of_lines("Trainings compared", lines, [note])
    write_csv(out / "comparison.csv", rows)
    write_atomically(out / "comparison.md", document.markdown())
    write_atomically(out / "comparison.tex", document.latex())
    draw_comparison(out / "comparison.png", rows, metrics)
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
    if len(budgets) < max(2, len(files)) or len({_compared_on(row) for row in rows}) > 1:
        return []
    write_csv(out / "curve.csv", rows)
    note = "Brackets hold 95% intervals. Changes are in points, paired with the unpruned team."
    document = Document.of("Budgets compared", rows, [note])
    write_atomically(out / "curve.md", document.markdown())
    write_atomically(out / "curve.tex", document.latex())
    is_grid = any(budget.startswith("E") for budget in budgets)  # which no one line runs through
    draw_table_figure(out / "curve.png", "pareto" if is_grid else "panels", rows)
    return rows


def _compared_on(row: Mapping[str, Any]) -> tuple[object, ...]:
    return row["llm"], row["dataset"], row["topology"]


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
