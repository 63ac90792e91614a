"""CAM's tables."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from typing import Any

from e2cam.errors import E2camError, suggest
from e2cam.evaluation.pipeline_trials import RETRY
from e2cam.evaluation.plan import UNPRUNED
from e2cam.evaluation.published import PublishedFeatures
from e2cam.evaluation.ranking import FORMAT, Ranking, check_given_ranking
from e2cam.evaluation.results import Cell, table_rows
from e2cam.experiments.tables.cam_comparisons import CamComparisons
from e2cam.experiments.tables.cam_stages import CamStages
from e2cam.experiments.tables.experiment import CamTable, Experiment
from e2cam.experiments.tables.reproduction import Reproduction, comparison_note, evidence_notes
from e2cam.io.bundled import PUBLISHED
from e2cam.labeling.cam.pipeline import Pipeline
from e2cam.report.documents import Document, Row
from e2cam.report.feature_documents import (
    plain_document,
    ranking_document,
    search_documents,
)
from e2cam.report.table_figures import draw_heat_map, draw_table_figure
from e2cam.runtime.runner import DEFAULT_BACKEND
from e2cam.workflows.settings.pipelines import CamLabelerSettings

_HEADERS = {"topology": "pipeline", "agents": "features", "pruner": "arm"}
_RANKED = "Rankings come from the calibration problems that were solved unperturbed."
_REPAIRED = (
    "Only test problems whose first run failed take part, so accuracy is the share repaired. "
    "Tokens are those spent after the failure."
)
_log = logging.getLogger(__name__)
_Finish = Callable[[], Reproduction]  # called once the stages are done, and never in a dry run


class CamTables:
    """Construction loads and checks every task and pipeline, and sends nothing."""

    def __init__(self, settings: Experiment, table: CamTable, labeler: CamLabelerSettings) -> None:
        if table.name == "cam_hybrid":
            settings = _with_a_second_backend(settings)
        self._settings, self._table, self._labeler = settings, table, labeler
        self._pipelines = [_pipeline(settings, name) for name in dict.fromkeys(table.pipelines)]
        check_given_ranking(self._pipelines, labeler.ranking)
        self._published = PublishedFeatures.read(PUBLISHED / "cam.yaml", table.name)
        self._notes = [_RANKED, *evidence_notes(settings, self._published)]
        self.stages = CamStages(settings, labeler)

    def run(self) -> Reproduction | None:
        """None in a dry run."""
        tables = {
            "cam_importance": self._importance,
            "cam_interactions": self._interactions,
            "cam_repair": self._repair,
            "cam_pruning": self._pruning,
            "cam_hybrid": self._hybrid,
            "cam_amortized": self._amortized,
        }
        with self.stages.session:
            finish = tables[self._table.name]()
        for sentence in self.stages.left_out:
            _log.warning(sentence)
            self._notes.append(sentence)
        return None if self._settings.dry_run else finish()

    def _importance(self) -> _Finish:
        backends = list(self._settings.backends)
        variants = [
            pipeline.wholly_on(backend) if backends else pipeline
            for pipeline in self._pipelines
            for backend in (DEFAULT_BACKEND, *backends)
        ]
        features, categories, searches, corruptions = [], [], [], []
        for names, ranking in self._rankings(variants):
            beside = partial(self._published.responsibility_of, names["pipeline"], names["dataset"])
            features += [names | asdict(rank) | beside(rank.feature) for rank in ranking.features]
            categories += [names | asdict(rank) for rank in ranking.categories()]
            searches.append(names | asdict(ranking.summary(self._labeler.ranking)))
            corruptions += [names | asdict(share) for share in ranking.acceptance()]

        def finish() -> Reproduction:
            sections = [*_section("By category", categories), *search_documents(searches)]
            sections += _section("Corruptions accepted", corruptions)
            more = {"categories": categories, "searches": searches, "corruptions": corruptions}
            return self._of_features(features, "responsibility", sections, **more)

        return finish

    def _interactions(self) -> _Finish:
        features, pairs = [], []
        for names, ranking in self._rankings(self._pipelines):
            shares = self._published.joint_share.get(names["pipeline"], {})
            features += [
                names | asdict(rank) | {"paper_joint_share": shares.get(rank.feature)}
                for rank in ranking.features
            ]
            common = ranking.pairs()[: max(5, self._table.pairs)]
            pairs += [names | {"pair": " + ".join(pair), "problems": n} for pair, n in common]
        cells = [cell for comparisons in self._comparisons() for cell in comparisons.consistency()]

        def finish() -> Reproduction:
            sections = _section("Pairs that share a cause", pairs)
            rows: list[Row] = []
            if cells:
                title = "Checking the commonest pairs before the code is written"
                rows, document = self._arms(title, cells, UNPRUNED, "no check (none)")
                sections.append(document)
            return self._of_features(
                features, "joint_share", sections, pairs=pairs, consistency=rows
            )

        return finish

    def _repair(self) -> _Finish:
        cells = [cell for c in self._comparisons() for cell in c.repair(())]
        return lambda: self._of_arms(*self._arms(self._table.title, cells, RETRY, "a plain retry"))

    def _pruning(self) -> _Finish:
        cells = [cell for comparisons in self._comparisons() for cell in comparisons.pruning(())]
        return lambda: self._of_arms(*self._arms(self._table.title, cells))

    def _hybrid(self) -> _Finish:
        found = [pair for comparisons in self._comparisons() for pair in comparisons.hybrid()]
        describe = self.stages.session.describe
        chosen = [
            {"dataset": setting.dataset, "pipeline": setting.topology, "stage": stage.id}
            | {"backend": stage.backend, "llm": describe([stage.backend])}
            for (setting, _), pipeline in found
            for stage in pipeline.stages
        ]

        def finish() -> Reproduction:
            cells, uniform = [cell for cell, _ in found], f"all_{DEFAULT_BACKEND}"
            rows, document = self._arms(self._table.title, cells, uniform, uniform)
            assignment = plain_document("The suggested back ends", chosen)
            return self._of_arms(rows, document, assignment, assignment=chosen)

        return finish

    def _amortized(self) -> _Finish:
        explainers = {pipeline: self.stages.explainers(pipeline) for pipeline in self._pipelines}
        pruned: list[Cell] = []
        repaired: list[Cell] = []
        for comparisons in self._comparisons():
            trained = explainers[comparisons.pipeline]
            pruned += comparisons.pruning(trained)
            repaired += comparisons.repair(trained)

        def finish() -> Reproduction:
            title = "Repairing by predicted responsibility"
            rows, document = self._arms(title, repaired, RETRY, "a plain retry")
            return self._of_arms(*self._arms(self._table.title, pruned), document, repair=rows)

        return finish

    def _rankings(self, pipelines: Sequence[Pipeline]) -> Iterator[tuple[dict[str, Any], Ranking]]:
        for pipeline, dataset in product(pipelines, self.stages.datasets):
            if labels := self.stages.labels(pipeline, dataset):
                llm = self.stages.session.llm_of(pipeline)
                yield (
                    {"llm": llm, "dataset": dataset, "pipeline": pipeline.name},
                    Ranking(pipeline, labels),
                )

    def _comparisons(self) -> Iterator[CamComparisons]:
        for pipeline, dataset in product(self._pipelines, self.stages.datasets):
            yield CamComparisons(self.stages, self._settings, self._table, pipeline, dataset)

    def _arms(
        self,
        title: str,
        cells: Sequence[Cell],
        reference: str = UNPRUNED,
        described: str = "the whole pipeline (none)",
    ) -> tuple[list[Row], Document]:
        if not cells:
            raise E2camError(
                f"{' '.join(self.stages.left_out)} The labels are kept. Use more problems, or a "
                "stronger model."
            )
        settings = self._settings
        rows: list[Row] = [
            row | self._published.beside(row)
            for row in table_rows(cells, reference, **settings.provenance)
        ]
        method = comparison_note(settings, self._table.name == "cam_amortized", described)
        notes = [method, *([_REPAIRED] if reference == RETRY else []), *self._notes]
        return rows, Document.of(title, rows, notes, _HEADERS)

    def _of_arms(
        self, rows: Sequence[Row], *documents: Document, **more: Sequence[Row]
    ) -> Reproduction:
        title = self._table.title
        first = [row for row in rows if row["dataset"] == rows[0]["dataset"]]
        draw = partial(draw_table_figure, kind="changes", title=title, rows=rows)
        overview = Document.of(title, first, (), _HEADERS)
        return Reproduction(rows, documents, overview, "changes.png", draw, _tagged(more))

    def _of_features(
        self,
        rows: Sequence[Row],
        shown: str,
        documents: Sequence[Document],
        **more: Sequence[Row],
    ) -> Reproduction:
        title = self._table.title
        first = [
            row for row in rows if all(row[k] == rows[0][k] for k in ("llm", "dataset", "pipeline"))
        ]
        return Reproduction(
            [{**row, "format": FORMAT} for row in rows],
            [ranking_document(title, rows, self._notes), *documents],
            ranking_document(title, first, ()),
            "heat_map.png",
            partial(draw_heat_map, title=title, rows=rows, key=shown),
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
    if settings.llm.name != "simulated":
        raise E2camError(
            "cam_hybrid needs a second back end. Add one, as in +llm@backends.other=server "
            "backends.other.base_url=URL backends.other.model=NAME."
        )
    other = settings.llm.model_copy(update={"world": settings.llm.world + 1})
    return settings.model_copy(update={"backends": {"other": other}})
