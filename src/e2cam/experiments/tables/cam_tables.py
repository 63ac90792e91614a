"""CAM's tables, as they are printed."""

from collections.abc import Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from e2cam.evaluation.pipeline_trials import RETRY
from e2cam.evaluation.plan import UNPRUNED
from e2cam.evaluation.published import PublishedFeatures
from e2cam.evaluation.ranking import FORMAT, FeatureRanking
from e2cam.experiments.tables.reproduction import Reproduction, Results, comparison_note
from e2cam.io.bundled import PUBLISHED
from e2cam.labeling.cam.pipeline import pipeline_from_dict
from e2cam.report.documents import Document, Row
from e2cam.report.feature_documents import plain_document, ranking_document, search_documents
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
_Rankings = Sequence[tuple[dict[str, Any], FeatureRanking]]  # each with the columns that name it


class CamTables:
    def __init__(self, results: Results) -> None:
        self._results, self._manifest = results, results.manifest
        self._published = PublishedFeatures.read(PUBLISHED / "cam.yaml", self._manifest.name)

    def reproduction(self) -> Reproduction | None:
        """None until a ranking or a comparison has something to show."""
        name, cells, rankings = self._manifest.name.removeprefix("cam_"), self._results.cells, []
        for source, labels in self._results.labelled:
            pipeline = pipeline_from_dict(source.pipeline)
            names = {"llm": source.llm, "dataset": source.dataset, "pipeline": pipeline.name}
            rankings.append((names, FeatureRanking(pipeline, labels)))
        if rankings:
            return (self._importance if name == "importance" else self._interactions)(rankings)
        if not cells:
            return None
        if assignment := self._manifest.rows.get("assignment"):
            suggested = _section("The suggested back ends", assignment)
            return self._of_arms(name, suggested, assignment=assignment)
        if len(cells) > 1:
            rows, document = self._arms("repair", "Repairing by predicted responsibility")
            return self._of_arms("pruning", [document], repair=rows)
        return self._of_arms(next(iter(cells)), [])

    def _importance(self, rankings: _Rankings) -> Reproduction:
        features, categories, searches, corruptions = [], [], [], []
        for names, ranking in rankings:
            beside = partial(self._published.responsibility_of, names["pipeline"], names["dataset"])
            features += [names | rank | beside(rank["feature"]) for rank in ranking.features]
            categories += [names | rank for rank in ranking.categories()]
            searches.append(names | ranking.summary(self._manifest.rankings[0].given))
            corruptions += [names | share for share in ranking.acceptance()]
        sections = [*_section("By category", categories), *search_documents(searches)]
        sections += _section("Corruptions accepted", corruptions)
        more = {"categories": categories, "searches": searches, "corruptions": corruptions}
        return self._of_features(features, "responsibility", sections, **more)

    def _interactions(self, rankings: _Rankings) -> Reproduction:
        features, pairs = [], []
        for names, ranking in rankings:
            shares = self._published.joint_share.get(names["pipeline"], {})
            features += [
                names | rank | {"paper_joint_share": shares.get(rank["feature"])}
                for rank in ranking.features
            ]
            common = ranking.pairs()[: max(5, self._manifest.pairs)]
            pairs += [names | {"pair": " + ".join(pair), "problems": n} for pair, n in common]
        sections, rows = _section("Pairs that share a cause", pairs), list[Row]()
        if self._results.cells:
            title = "Checking the commonest pairs before the code is written"
            rows, document = self._arms("consistency", title)
            sections.append(document)
        return self._of_features(features, "joint_share", sections, pairs=pairs, consistency=rows)

    def _arms(self, comparison: str, title: str) -> tuple[list[Row], Document]:
        reference, described = _REFERENCES[comparison]
        rows: list[Row] = [*self._results.rows(comparison, self._published, reference)]
        lead = comparison_note(rows, described) + f" {_REPAIRED}" * (reference == RETRY)
        notes = [*self._results.notes(rows, self._published, lead), _RANKED]
        return rows, Document.of(title, rows, notes, _HEADERS)

    def _of_arms(
        self, comparison: str, sections: Sequence[Document], **more: Sequence[Row]
    ) -> Reproduction:
        title = self._manifest.title
        rows, main = self._arms(comparison, title)
        first = [row for row in rows if row["dataset"] == rows[0]["dataset"]]
        draw = partial(draw_table_figure, kind="changes", rows=rows)
        overview = Document.of(title, first, self._results.remarks(rows), _HEADERS)
        return Reproduction(rows, [main, *sections], overview, "changes.png", draw, _tagged(more))

    def _of_features(
        self, rows: Sequence[Row], shown: str, sections: Sequence[Document], **more: Sequence[Row]
    ) -> Reproduction:
        title, names = self._manifest.title, itemgetter("llm", "dataset", "pipeline")
        return Reproduction(
            [{**row, "format": FORMAT} for row in rows],
            [
                ranking_document(title, rows, self._results.notes(rows, self._published, _RANKED)),
                *sections,
            ],
            ranking_document(title, [row for row in rows if names(row) == names(rows[0])], ()),
            "heat_map.png",
            partial(draw_heat_map, rows=rows, key=shown),
            _tagged(more),
        )


def _section(title: str, rows: Sequence[Row]) -> list[Document]:
    return [plain_document(title, rows)] if rows else []


def _tagged(files: Mapping[str, Sequence[Row]]) -> dict[str, list[Row]]:
    return {
        name: [{**row, "format": row.get("format", FORMAT)} for row in rows]
        for name, rows in files.items()
        if rows
    }
