"""CAM's labels: each feature's responsibility, and the effects of omitting and of hiding it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from e2cam.graph.team import Edge, Team
from e2cam.graph.team_file import graph_id, team_to_dict
from e2cam.hashing import digest
from e2cam.labeling.cam import prompts
from e2cam.labeling.cam.analysis import Analysis, CauseSearch, responsibility
from e2cam.labeling.cam.causes import CauseFinder
from e2cam.labeling.cam.corruption import most_rewrites
from e2cam.labeling.cam.execution import run_pipeline
from e2cam.labeling.cam.json_client import JsonClient
from e2cam.labeling.cam.options import CamOptions
from e2cam.labeling.cam.pipeline import Documents, Pipeline
from e2cam.labeling.cam.pipeline_file import pipeline_to_dict
from e2cam.labeling.cam.rewriting import nominate
from e2cam.labeling.cam.tally import Tally, counting
from e2cam.labeling.cam.undecided import unless_unusable
from e2cam.labeling.labels import (
    EdgeLabel,
    Failure,
    Label,
    LabelProtocol,
    MeasuredRun,
    NodeLabel,
    effect_fields,
)
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import Sampling
from e2cam.runtime.concurrency import all_or_none, settle
from e2cam.runtime.runner import Runner
from e2cam.tasks.grading.grader import GRADER_VERSION
from e2cam.tasks.task import Outcome, Task


@dataclass(frozen=True)
class CamLabeler:
    dataset: str
    pipeline: Pipeline
    options: CamOptions
    llm: str
    samplings: Mapping[str, Sampling]  # by back end
    seed: int
    allowance: int | None = None  # of calls for each problem, retries included
    donors: Sequence[Task] = ()  # the problems whose features may be borrowed

    @property
    def conditions(self) -> LabelProtocol:
        options = asdict(self.options) | {"operators": ",".join(self.options.operators)}
        return LabelProtocol(
            labeler="cam",
            llm=self.llm,
            sampling=self.samplings[self.pipeline.coder.backend],
            seed=self.seed,
            repetitions=self.options.repetitions,
            paired=True,
            options=tuple(options.items()),
        )

    @property
    def runs_at_once(self) -> int:
        return self.options.repetitions

    @property
    def most_calls(self) -> int:
        """For one problem, if every reply parses. Every execution could fail and be confirmed."""
        options, pipeline = self.options, self.pipeline
        sizes = range(1, options.max_size + 1)
        executions = sum(math.comb(len(pipeline.features), size) for size in sizes)
        if options.search != "exhaustive":
            executions = min(options.max_executions, 2 ** len(pipeline.features))
        perturbed = executions * (1 + options.confirm + 2 * options.retest) + options.paraphrases
        whole = options.repetitions * (1 + len(self._variants()))
        rewrites = most_rewrites(pipeline, options)
        downstream = pipeline.most_calls - pipeline.stages[0].most_calls
        return whole * pipeline.most_calls + perturbed * downstream + rewrites + options.baselines

    def blank(self, task: Task, team: Team) -> Label:
        """`team` is the pipeline's graph."""
        samplings = {backend: vars(sampling) for backend, sampling in self.samplings.items()}
        return Label(
            task_id=task.id,
            graph_id=graph_id(team),
            status="ok",
            intervention="omit",
            dataset=self.dataset,
            question=task.statement,
            team=team_to_dict(team),
            inputs=digest(task.plain, self.pipeline.plain, samplings, prompts.wording(task))[:16],
            conditions=self.conditions,
            grader=GRADER_VERSION,
            utility_rule=None,
            pruning_rule=None,
        )

    def is_complete(self, label: Label) -> bool:
        """Labels from before corruptions were checked are made again, mostly from stored calls."""
        is_current = label.grader >= GRADER_VERSION and "nli" in dict(label.conditions.options)
        return label.status == "ok" and is_current

    def derived_again(self, label: Label) -> Label:
        return label

    async def label(self, task: Task, team: Team, runner: Runner) -> Label:
        try:
            with counting(self.allowance) as tally:
                update = await self._measure(task, runner, tally)
        except CallFailedError as error:
            update = {"status": "failed", "failure": Failure.of(error)}
        return self.blank(task, team).model_copy(update=update)

    async def _measure(self, task: Task, runner: Runner, tally: Tally) -> dict[str, Any]:
        pipeline, options = self.pipeline, self.options

        def client(repetition: int) -> JsonClient:
            return JsonClient(runner, task, ("cam", self.seed, repetition))

        async def repeat(variant: Pipeline) -> list[tuple[Outcome, Documents]]:
            runs = range(options.repetitions)
            # Cancelling the others at an unusable one would leave the tally to timing.
            return await settle(run_pipeline(variant, client(index)) for index in runs)

        async def outcomes_of(variant: Pipeline) -> tuple[Outcome, ...]:
            return tuple(outcome for outcome, _ in await unless_unusable(repeat(variant)) or ())

        intact = await repeat(pipeline)
        baseline, documents = [outcome for outcome, _ in intact], intact[0][1]
        search, nominated = None, None
        if baseline[0].correct:
            search = await CauseFinder(pipeline, options, client(0), documents, self.donors).find()
            if options.baselines:
                nominated = await unless_unusable(nominate(pipeline, documents, client(0)))
        variants = self._variants()
        without = dict(
            zip(variants, await all_or_none(map(outcomes_of, variants.values())), strict=True)
        )
        analysis = Analysis(
            pipeline=pipeline_to_dict(pipeline),
            documents=dict(documents),
            search=search,
            unusable_omissions=sum(not outcomes for outcomes in without.values()),
            nominated=tuple(nominated or ()),
            cut_off=len(tally.cut_off),
            unparsable=len(tally.unparsable),
        )
        nodes = (
            NodeLabel(
                id=n, responsibility=_responsibility(n, search), **_effect(baseline, without.get(n))
            )
            for n in pipeline.features
        )
        edges = (
            EdgeLabel(**vars(e), **_effect(baseline, without.get(e))) for e in pipeline.readings
        )
        masks: dict[tuple[str | Edge, ...], Sequence[Outcome]] = {(): baseline}
        masks |= {(part,): outcomes for part, outcomes in without.items()}
        return {
            "runs": tuple(
                MeasuredRun(removed=mask, repetition=index, outcome=outcome)
                for mask, outcomes in masks.items()
                for index, outcome in enumerate(outcomes)
            ),
            "nodes": tuple(nodes),
            "edges": tuple(edges),
            "analysis": analysis.model_dump(mode="json"),
        }

    def _variants(self) -> dict[str | Edge, Pipeline]:
        """By the feature, reading or stage that each lacks."""
        pipeline, options = self.pipeline, self.options
        variants: dict[str | Edge, Pipeline] = {}
        if options.omit_features:
            variants.update({name: pipeline.without([name]) for name in pipeline.features})
        if options.hide_readings:
            variants.update({edge: pipeline.without(hidden=[edge]) for edge in pipeline.readings})
        if options.baselines:
            variants.update(
                {stage.id: pipeline.without(stage.names) for stage in pipeline.planners}
            )
        return variants


def _responsibility(feature: str, search: CauseSearch | None) -> float | None:
    if search is None or feature not in search.corruptions:
        return None
    if found := responsibility(feature, search.causes):
        return found
    own = [run for run in search.executions if feature in run.features]
    is_in_doubt = any(feature in features for features in search.unproved) or any(
        run.features == (feature,) and run.failed is None for run in own
    )
    is_cleared = search.finished or any(run.failed is False for run in own)
    return 0.0 if is_cleared and not is_in_doubt else None


def _effect(baseline: Sequence[Outcome], without: Sequence[Outcome] | None) -> dict[str, Any]:
    if not without:
        return {"utility": None}
    fields = effect_fields(baseline, without, paired=True)
    return fields | {"utility": max(0.0, fields["effect"])}
