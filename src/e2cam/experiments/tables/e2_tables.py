"""E2-Explainer's tables, as they are printed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any, cast, get_args

from e2cam.evaluation.plan import MARKED, RANDOM
from e2cam.evaluation.published import Published
from e2cam.evaluation.results import MEAN
from e2cam.evaluation.verdict import verdict
from e2cam.experiments.tables.reproduction import Reproduction, Results, comparison_note
from e2cam.io.bundled import PUBLISHED
from e2cam.pruners.rules import RULES
from e2cam.report.columns import Row
from e2cam.report.documents import Document
from e2cam.report.feature_documents import marks_document
from e2cam.report.paper_table import paper_document
from e2cam.report.table_figures import FigureKind, draw_table_figure
from e2cam.tasks.datasets.sources import BenchmarkName

_line_of = itemgetter("topology", "agents", "budget", "pruner")


def e2_reproduction(results: Results) -> Reproduction:
    """The paper's tables have its shape, and the simple rules follow in a table of their own."""
    manifest, title = results.manifest, results.manifest.title
    datasets = {cell.setting.dataset for cell in manifest.evaluations}
    published = Published.read(PUBLISHED / "e2_explainer.yaml", manifest.name)
    if datasets != set(get_args(BenchmarkName)):
        published = published.without_means()
    rows = _with_whole_means(results.rows("pruning", published), len(datasets))
    if not manifest.has_means:  # one would hide which data sets were learned from
        rows = [row for row in rows if row["dataset"] != MEAN]
    first = [row for row in rows if row["dataset"] == MEAN] or rows
    verdicts = _verdicts(first)
    notes = results.notes(rows, published, comparison_note(rows, "the unpruned team"))
    shown, documents = rows, [Document.of(title, rows, notes + verdicts)]
    if published.source:
        shown = [row for row in rows if row["pruner"] not in {*RULES, MARKED} - {RANDOM}]
        documents = [paper_document(title, shown, notes + verdicts)]
        ours = [{k: v for k, v in r.items() if "paper" not in k} for r in first if r["budget"]]
        if any(row["n"] for row in rows if row["pruner"] in RULES.keys() - {RANDOM}):
            documents.append(Document.of("The same, beside simple rules", ours, notes[:1]))
    documents += [marks_document("Against the marks", own) for own in manifest.rows.values()]
    overview = Document.of(
        title, first if published.source else rows, results.remarks(rows) + verdicts
    )
    draw = partial(draw_table_figure, kind=cast(FigureKind, manifest.figure), rows=shown)
    return Reproduction(rows, documents, overview, f"{manifest.figure}.png", draw, manifest.rows)


def _with_whole_means(rows: list[dict[str, Any]], datasets: int) -> list[dict[str, Any]]:
    """A mean that lacks a data set would be read as one of all, so it is left blank."""
    covered = Counter(_line_of(row) for row in rows if row["dataset"] != MEAN and row["n"])
    for row in rows:
        if row["dataset"] == MEAN and covered[_line_of(row)] < datasets:
            figures = (key for key in row if isinstance(row[key], float) and "paper" not in key)
            row |= dict.fromkeys(figures) | {"n": 0}
    return rows


def _verdicts(rows: Sequence[Row]) -> list[str]:
    settings = defaultdict(list)
    for row in rows:
        settings["{dataset}, {topology}, size {agents}, {budget}".format_map(row)].append(row)
    return [f"{setting}: {said}" for setting, own in settings.items() if (said := verdict(own))]
