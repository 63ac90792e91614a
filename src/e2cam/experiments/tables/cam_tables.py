"""CAM's tables."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from operator import itemgetter
from typing import Any

from e2cam.errors import E2camError, suggest
from e2cam.evaluation.pipeline_trials import RETRY
from e2cam.evaluation.plan import UNPRUNED
from e2cam.evaluation.published import PublishedFeatures
from e2cam.evaluation.ranking import FORMAT, Ranking, check_given_ranking
from e2cam.evaluation.results import table_rows
from e2cam.experiments.tables.cam_stages import CamStages
from e2cam.experiments.tables.experiment import CamTable, Experiment
from e2cam.experiments.tables.reproduction import Reproduction, comparison_note, evidence_notes
from e2cam.io.bundled import PUBLISHED
from e2cam.labeling.cam.pipeline import Pipeline
from e2cam.labeling.cam.settings import CamLabelerSettings
from e2cam.report.documents import Document, Row
from e2cam.report.feature_documents import plain_document, ranking_document, search_documents
from e2cam.report.table_figures import draw_heat_map, draw_table_figure
from e2cam.runtime.runner import DEFAULT_BACKEND
from e2cam.simulation.settings import Simulated

_HEADERS = {"topology": "pipeline", "agents": "features", "pruner": "arm"}
_RANKED = "Rankings come from the calibration problems that were solved unperturbed."
_REPAIRED = (
    "Only test problems whose first run failed take part, so accuracy is the share repaired. "
    "Tokens are those spent after the failure."
)
_REFERENCES = {  # by comparison: the arm that changes are measured from, and how a note names it
    "pruning": (UNPRUNED, "the whole pipeline (none)"),
    "repair": (RETRY, "a plain retry"),
    "consistency": (UNPRUNED, "no check (none)"),
    "hybrid": (f"all_{DEFAULT_BACKEND}", f"all_{DEFAULT_BACKEND}"),
}
_log = logging.getLogger(__name__)
_Rankings = Sequence[tuple[dict[str, Any], Ranking]]  # each with the columns that name it


class CamTables(CamStages):
    """Construction loads and checks every task and pipeline, and sends nothing."""

    def __init__(self, settings: Experiment, table: CamTable, labeler: CamLabelerSettings) -> None:
        if table.name == "cam_hybrid":
            settings = _with_a_second_backend(settings)
        self._pipelines = [_pipeline(settings, name) for name in dict.fromkeys(table.pipelines)]
        check_given_ranking(self._pipelines, labeler.ranking)
        self._published = PublishedFeatures.read(PUBLISHED / "cam.yaml", table.name)
        self._notes = [_RANKED, *evidence_notes(settings, self._published)]
        super().__init__(settings, table, labeler)

    def run(self) -> Reproduction | None:
        """None in a dry run."""
        name = self.table.name.removeprefix("cam_")
        with self.session:
            rankings = self._rankings() if name in ("importance", "interactions") else []
            trained = {p: self.explainers(p) for p in self._pipelines if name == "amortized"}
            for pipeline, dataset in product(self._pipelines, self.datasets):
                if name in ("pruning", "amortized"):
                    self.pruning(pipeline, dataset, trained.get(pipeline, ()))
                if name in ("repair", "amortized"):
                    self.repair(pipeline, dataset, trained.get(pipeline, ()))
                if name == "interactions":
                    self.consistency(pipeline, dataset)
                if name == "hybrid":
                    self.hybrid(pipeline, dataset)
        for sentence in self.left_out:
            _log.warning(sentence)
            self._notes.append(sentence)
        if self.settings.dry_run:
            return None
        match name:
            case "importance":
                return self._importance(rankings)
            case "interactions":
                return self._interactions(rankings)
            case "hybrid":
                suggested = _section("The suggested back ends", self.assignment)
                return self._of_arms(name, suggested, assignment=self.assignment)
            case "amortized":
                rows, document = self._arms("repair", "Repairing by predicted responsibility")
                return self._of_arms("pruning", [document], repair=rows)
        return self._of_arms(name, [])

    def _rankings(self) -> _Rankings:
        pipelines, backends = self._pipelines, self.settings.backends
        if backends and self.table.name == "cam_importance":
            pipelines = [p.wholly_on(b) for p in pipelines for b in (DEFAULT_BACKEND, *backends)]
        return [
            ({"llm": self.session.llm_of(p), "dataset": dataset, "pipeline": p.name}, ranking)
            for p, dataset in product(pipelines, self.datasets)
            if (ranking := self.ranking(p, dataset))
        ]

    def _importance(self, rankings: _Rankings) -> Reproduction:
        features, categories, searches, corruptions = [], [], [], []
        for names, ranking in rankings:
            beside = partial(self._published.responsibility_of, names["pipeline"], names["dataset"])
            features += [names | asdict(rank) | beside(rank.feature) for rank in ranking.features]
            categories += [names | asdict(rank) for rank in ranking.categories()]
            searches.append(names | asdict(ranking.summary(self.labeler.ranking)))
            corruptions += [names | asdict(share) for share in ranking.acceptance()]
        sections = [*_section("By category", categories), *search_documents(searches)]
        sections += _section("Corruptions accepted", corruptions)
        more = {"categories": categories, "searches": searches, "corruptions": corruptions}
        return self._of_features(features, "responsibility", sections, **more)

    def _interactions(self, rankings: _Rankings) -> Reproduction:
        features, pairs = [], []
        for names, ranking in rankings:
            shares = self._published.joint_share.get(names["pipeline"], {})
            features += [
                names | asdict(rank) | {"paper_joint_share": shares.get(rank.feature)}
                for rank in ranking.features
            ]
            common = ranking.pairs()[: max(5, self.table.pairs)]
            pairs += [names | {"pair": " + ".join(pair), "problems": n} for pair, n in common]
        sections, rows = _section("Pairs that share a cause", pairs), list[Row]()
        if self.cells["consistency"]:
            title = "Checking the commonest pairs before the code is written"
            rows, document = self._arms("consistency", title)
            sections.append(document)
        return self._of_features(features, "joint_share", sections, pairs=pairs, consistency=rows)

    def _arms(self, comparison: str, title: str) -> tuple[list[Row], Document]:
        if not (cells := self.cells[comparison]):
            raise E2camError(
                f"{' '.join(self.left_out)} The labels are kept. Use more problems, or a "
                "stronger model."
            )
        reference, described = _REFERENCES[comparison]
        ours = table_rows(cells, reference, **self.settings.provenance)
        rows: list[Row] = [row | self._published.beside(row) for row in ours]
        method = comparison_note(self.settings, self.table.name == "cam_amortized", described)
        notes = [method, *([_REPAIRED] if reference == RETRY else []), *self._notes]
        return rows, Document.of(title, rows, notes, _HEADERS)

    def _of_arms(
        self, comparison: str, sections: Sequence[Document], **more: Sequence[Row]
    ) -> Reproduction:
        title = self.table.title
        rows, main = self._arms(comparison, title)
        first = [row for row in rows if row["dataset"] == rows[0]["dataset"]]
        draw = partial(draw_table_figure, kind="changes", rows=rows)
        overview = Document.of(title, first, (), _HEADERS)
        return Reproduction(rows, [main, *sections], overview, "changes.png", draw, _tagged(more))

    def _of_features(
        self, rows: Sequence[Row], shown: str, sections: Sequence[Document], **more: Sequence[Row]
    ) -> Reproduction:
        title, names = self.table.title, itemgetter("llm", "dataset", "pipeline")
        return Reproduction(
            [{**row, "format": FORMAT} for row in rows],
            [ranking_document(title, rows, self._notes), *sections],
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


def _pipeline(settings: Experiment, name: str) -> Pipeline:
    if name not in settings.pipelines:
        raise E2camError(
            f"There is no pipeline {name!r}. {suggest(name, settings.pipelines)} For your own, add "
            f"+pipeline@pipelines.{name}=file pipelines.{name}.path=FILE."
        )
    return replace(settings.pipelines[name].load(settings.backends), name=name)  # keys are unique


def _with_a_second_backend(settings: Experiment) -> Experiment:
    if settings.backends:
        return settings
    if not isinstance(settings.llm, Simulated):
        raise E2camError(
            "cam_hybrid needs a second back end. Add one, as in +llm@backends.other=server "
            "backends.other.base_url=URL backends.other.model=NAME."
        )
    other = replace(settings.llm, world=settings.llm.world + 1)
    return settings.model_copy(update={"backends": {"other": other}})
