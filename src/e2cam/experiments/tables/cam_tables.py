"""CAM's tables, as they are printed."""

from collections import defaultdict
from functools import partial
from operator import itemgetter

from e2cam.evaluation.pipeline_trials import RETRY
from e2cam.evaluation.plan import UNPRUNED
from e2cam.evaluation.published import Published
from e2cam.evaluation.ranking import FORMAT, FeatureRanking
from e2cam.experiments.tables.reproduction import Reproduction, Results, comparison_note
from e2cam.io.bundled import PUBLISHED
from e2cam.labeling.cam.pipeline import pipeline_from_dict
from e2cam.report.columns import Row
from e2cam.report.documents import Document
from e2cam.report.feature_documents import plain_documents, ranking_document
from e2cam.report.table_figures import draw_heat_map, draw_table_figure
from e2cam.runtime.runner import DEFAULT_BACKEND

_HEADERS = {"topology": "pipeline", "agents": "features", "pruner": "arm"}
_RANKED = "Rankings come from the calibration problems that were solved unperturbed."
_REPAIRED = "Only problems whose first run failed take part, with the tokens spent after that."
_REFERENCES = {  # by comparison: the arm that changes are measured from, and how a note names it
    "pruning": (UNPRUNED, "the whole pipeline (none)"),
    "repair": (RETRY, "a plain retry"),
    "consistency": (UNPRUNED, "no check (none)"),
    "hybrid": (f"all_{DEFAULT_BACKEND}", f"all_{DEFAULT_BACKEND}"),
}
FURTHER = {  # the files that may follow results.csv, and their tables' titles
    "categories": "By category",
    "searches": "The searches",
    "corruptions": "Corruptions accepted",
    "pairs": "Pairs that share a cause",
    "consistency": "Checking the commonest pairs before the code is written",
    "repair": "Repairing by predicted responsibility",
    "assignment": "The suggested back ends",
}


def cam_reproduction(results: Results) -> Reproduction | None:
    """None until a ranking or a comparison has something to show. The first is the main table."""
    manifest, title = results.manifest, results.manifest.title
    published = Published.read(PUBLISHED / "cam.yaml", manifest.name)
    files = _rankings(results, published)
    for name in results.cells:
        files[name] = [*results.rows(name, published, _REFERENCES[name][0])]
    if not files:
        return None
    for name, stored in manifest.rows.items():
        files[name] = [row | {"format": FORMAT} for row in stored]

    main, documents = next(iter(files)), []
    for name, own in files.items():
        heading = title if name == main else FURTHER[name]
        if name == "features":
            documents.append(ranking_document(title, own, results.notes(own, published, _RANKED)))
        elif name in _REFERENCES:
            lead = comparison_note(own, _REFERENCES[name][1]) + f" {_REPAIRED}" * (name == "repair")
            notes = [*results.notes(own, published, lead), _RANKED]
            documents.append(Document.of(heading, own, notes, _HEADERS))
        else:
            documents += plain_documents(heading, own)

    rows = files.pop(main)
    if main == "features":
        setting = itemgetter("llm", "dataset", "pipeline")
        overview = ranking_document(title, [r for r in rows if setting(r) == setting(rows[0])], ())
        key = "responsibility" if manifest.name == "cam_importance" else "joint_share"
        draw = partial(draw_heat_map, rows=rows, key=key)
        return Reproduction(rows, documents, overview, "heat_map.png", draw, files)
    first = [row for row in rows if row["dataset"] == rows[0]["dataset"]]
    overview = Document.of(title, first, results.remarks(rows), _HEADERS)
    draw = partial(draw_table_figure, kind="changes", rows=rows)
    return Reproduction(rows, documents, overview, "changes.png", draw, files)


def _rankings(results: Results, published: Published) -> dict[str, list[Row]]:
    files = defaultdict[str, list[Row]](list)
    for source, labels in results.labelled:
        ranking = FeatureRanking(pipeline := pipeline_from_dict(source.pipeline), labels)
        if results.manifest.name == "cam_importance":
            paper = partial(published.responsibility_of, pipeline.name, source.dataset)
            found = {
                "features": [row | paper(row["feature"]) for row in ranking.features],
                "categories": ranking.categories(),
                "searches": [ranking.summary(source.given)],
                "corruptions": ranking.acceptance(),
            }
        else:
            share = published.joint_share.get(pipeline.name, {}).get
            common = ranking.pairs()[: max(5, results.manifest.pairs)]
            found = {
                "features": [
                    r | {"paper_joint_share": share(r["feature"])} for r in ranking.features
                ],
                "pairs": [{"pair": " + ".join(pair), "problems": count} for pair, count in common],
            }
        setting = {"llm": source.llm, "dataset": source.dataset, "pipeline": pipeline.name}
        for name, rows in found.items():
            files[name] += [setting | row | {"format": FORMAT} for row in rows]
    return {name: rows for name, rows in files.items() if rows}
