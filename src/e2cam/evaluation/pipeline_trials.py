"""Paired comparisons of ways to run a code pipeline: pruned, repaired, checked or hybrid."""

import random
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from math import inf
from typing import TYPE_CHECKING

from e2cam.evaluation.plan import EXPLAINER, GLOBAL, RANDOM, UNPRUNED, Choice, Entry, Trial
from e2cam.evaluation.records import Record
from e2cam.evaluation.results import Setting
from e2cam.evaluation.trials import run_trials
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule, Scores
from e2cam.hashing import derive_seed
from e2cam.labeling.cam.analysis import tells_apart
from e2cam.labeling.cam.applications import (
    PipelineArm,
    highest,
    prune_pipeline,
    repair,
    run_checked,
)
from e2cam.labeling.cam.execution import VARIED_TEMPERATURE, JsonClient, run_pipeline
from e2cam.labeling.cam.pipeline import Documents, Pipeline
from e2cam.labeling.cam.prompts import as_text
from e2cam.labeling.labels import Failure
from e2cam.llm.backend import CallFailedError
from e2cam.pruners.static import random_scores
from e2cam.runtime.concurrency import for_each, width_to_fill
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Task

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

RETRY = "retry"
REPAIR_ARMS = (RETRY, EXPLAINER, "responsibility", RANDOM, "earliest", "longest")
_GLOBAL_MEASURES = ("responsibility", "omission")
_Explainers = Sequence["TrainedExplainer"]
_Arms = Iterable[tuple[str, int, Choice]]  # each with its name, and the explainer's training seed


@dataclass(frozen=True)
class PipelineTrials:
    """Every arm runs on the same seeds, which labelling never uses."""

    pipeline: Pipeline
    tasks: Sequence[Task]
    repeats: int
    seed: int

    def most_calls(self, arms: int, extra_calls: int = 0) -> int:
        return len(self.tasks) * self.repeats * arms * (self.pipeline.most_calls + extra_calls)

    def most_pruning_calls(self, explainers: int) -> int:
        return self.most_calls(len((UNPRUNED, RANDOM, *_GLOBAL_MEASURES)) + explainers)

    def most_repair_calls(self, explainers: int) -> int:
        return self.most_calls(len(REPAIR_ARMS) + explainers, extra_calls=1)

    async def pruning(
        self,
        budget: Budget,
        rule: PruningRule,
        rankings: Mapping[str, Mapping[str, float]],
        explainers: _Explainers,
        runner: Runner,
    ) -> list[Record]:
        """`rankings` are global, by measure."""
        pipeline, questions = self.pipeline, [task.statement for task in self.tasks]
        graphs = [pipeline.graph] * len(questions)
        predicted = [
            dict(zip(questions, e.score(graphs, questions, budget), strict=True))
            for e in explainers
        ]
        fixed = {
            GLOBAL + measure: self._as_scores(rankings[measure], rankings.get("hiding", {}))
            for measure in _GLOBAL_MEASURES
            if tells_apart(rankings.get(measure, {}))
        }

        def arms(task: Task, seed: int) -> _Arms:
            def pruned(scores: Scores) -> PipelineArm:
                return PipelineArm(prune_pipeline(pipeline, scores, budget, rule, task.id))

            yield UNPRUNED, 0, PipelineArm(pipeline)
            yield from (
                (EXPLAINER, i, pruned(own[task.statement])) for i, own in enumerate(predicted)
            )
            yield from ((name, 0, pruned(scores)) for name, scores in fixed.items())
            yield RANDOM, 0, pruned(random_scores(pipeline.graph, seed))

        return await self._run(arms, runner)

    async def repairs(
        self,
        count: int,
        responsibility: Mapping[str, float],
        explainers: _Explainers,
        runner: Runner,
    ) -> list[Record]:
        """Only tasks whose first run fails take part. A retry at temperature 0 would repeat it."""
        pipeline, features = self.pipeline, self.pipeline.features
        temperature = max(VARIED_TEMPERATURE, runner.sampling.temperature)
        fixed = {"responsibility": responsibility} if tells_apart(responsibility) else {}
        questions = [task.statement for task in self.tasks]
        predicted = [
            dict(zip(questions, explainer.responsibility(pipeline.graph, questions), strict=True))
            for explainer in explainers
            if explainer.card.predicts_responsibility  # none does whose labels solved no problem
        ]
        failed: dict[str, Documents | Failure] = {}

        async def run_first(task: Task) -> None:
            try:
                client = JsonClient(runner, task, ("evaluate", self.seed, "first"))
                run, documents = await run_pipeline(pipeline, client)
                if not (await runner.outcome(task, run)).correct:
                    failed[task.id] = documents
            except CallFailedError as error:
                failed[task.id] = Failure.of(error)

        def arms(task: Task, seed: int) -> _Arms:
            if isinstance(documents := failed[task.id], Failure):
                return [(RETRY, 0, documents)]

            def mending(scores: Mapping[str, float]) -> PipelineArm:
                chosen = highest({f: scores.get(f, 0.0) for f in features}, count, task.id)
                return PipelineArm(pipeline, partial(repair, pipeline, chosen, documents))

            lengths = {name: len(as_text(value).split()) for name, value in documents.items()}
            return [
                (RETRY, 0, PipelineArm(pipeline)),
                *((EXPLAINER, i, mending(own[task.statement])) for i, own in enumerate(predicted)),
                *((name, 0, mending(scores)) for name, scores in fixed.items()),
                (RANDOM, 0, mending(random_scores(pipeline.graph, seed).agents)),
                ("earliest", 0, mending({name: -place for place, name in enumerate(features)})),
                ("longest", 0, mending(lengths)),
            ]

        await for_each(self.tasks, run_first, width_to_fill(runner.llm, 1))
        unsolved = replace(self, tasks=[task for task in self.tasks if task.id in failed])
        return await unsolved._run(arms, runner.at_temperature(temperature))

    async def checks(self, pairs: Sequence[Collection[str]], runner: Runner) -> list[Record]:
        """Checking these pairs, against checking none and as many random ones."""
        pipeline = self.pipeline

        def arms(task: Task, seed: int) -> _Arms:
            drawn = random.Random(seed).sample(list(combinations(pipeline.features, 2)), len(pairs))
            yield UNPRUNED, 0, PipelineArm(pipeline)
            yield "failing_pairs", 0, PipelineArm(pipeline, partial(run_checked, pipeline, pairs))
            yield RANDOM, 0, PipelineArm(pipeline, partial(run_checked, pipeline, drawn))

        return await self._run(arms, runner)

    async def variants(self, pipelines: Mapping[str, Pipeline], runner: Runner) -> list[Record]:
        arms = [(name, 0, PipelineArm(pipeline)) for name, pipeline in pipelines.items()]
        return await self._run(lambda task, seed: arms, runner)

    def _as_scores(self, ranking: Mapping[str, float], hiding: Mapping[str, float]) -> Scores:
        """What was never measured is kept. With no effects of hiding, readings follow features."""
        features = {name: ranking.get(name, inf) for name in self.pipeline.features}
        readings = self.pipeline.readings
        by_edge = {e: hiding.get(str(e), inf) if hiding else features[e.source] for e in readings}
        return Scores(features, by_edge)

    async def _run(self, arms: Callable[[Task, int], _Arms], runner: Runner) -> list[Record]:
        """`arms` gets a task, and the seed of its random choices in one repeat."""

        def trial(task: Task) -> Trial:
            entries = (
                Entry(name, training, repeat, choice)
                for repeat in range(self.repeats)
                for name, training, choice in arms(task, derive_seed(self.seed, repeat, task.id))
            )
            return Trial(task, self.pipeline.graph, self.seed, tuple(entries))

        return await run_trials(list(map(trial, self.tasks)), runner) if self.tasks else []


def pipeline_setting(pipeline: Pipeline, llm: str, dataset: str, budget: str) -> Setting:
    return Setting(llm, dataset, pipeline.name, len(pipeline.features), budget)


def have_learned(explainers: _Explainers, measure: str) -> bool:
    """Whether each had labels of `responsibility`, `omission` or `hiding`, for any pipeline."""
    return all(any(measure in means for means in e.card.feature_means.values()) for e in explainers)
