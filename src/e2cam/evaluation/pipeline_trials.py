"""Paired comparisons of ways to run a code pipeline: pruned, repaired, checked or hybrid."""

import logging
import random
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from math import inf
from typing import TYPE_CHECKING

from e2cam.errors import E2camError
from e2cam.evaluation.plan import EXPLAINER, GLOBAL, RANDOM, UNPRUNED, Arms, Trial
from e2cam.evaluation.ranking import FeatureRanking
from e2cam.evaluation.records import Record, failures_by_task
from e2cam.evaluation.results import Setting, score_arms
from e2cam.evaluation.trials import run_trials
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule, Scores
from e2cam.graph.team_file import graph_id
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
_log = logging.getLogger(__name__)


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

    def by_explainers(
        self, explainers: _Explainers, budget: Budget, repaired: int | None
    ) -> tuple[int, Callable[[Runner], Awaitable[list[Record]]]]:
        """The most calls, and the work: to prune, or else to repair so many features.

        The global rankings are those of the explainers' own labels.
        """
        card, needed = explainers[0].card, "responsibility" if repaired else "omission"
        if not have_learned(explainers, needed):
            raise E2camError(
                f"The explainer has learned from no label of {needed}. Train it on the output of "
                "`e2cam label labeler=cam`."
            )
        if budget.edges and not repaired and not have_learned(explainers, "hiding"):
            raise E2camError(
                "The explainer's labels hid no reading. Use a budget with E0, or label with "
                "labeler.hide_readings=true."
            )
        if not (means := card.feature_means.get(graph_id(self.pipeline.graph), {})):
            _log.warning("The explainer has not seen this pipeline, so it has no global ranking.")
        if repaired:
            repairs = partial(self.repairs, repaired, means.get(needed, {}), explainers)
            return self.most_repair_calls(len(explainers)), repairs
        pruning = partial(self.pruning, budget, card.pruning, means, explainers)
        return self.most_pruning_calls(len(explainers)), pruning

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
        predicted = [explainer.score(graphs, questions, budget) for explainer in explainers]
        fixed = {
            GLOBAL + measure: self._as_scores(rankings[measure], rankings.get("hiding", {}))
            for measure in _GLOBAL_MEASURES
            if tells_apart(rankings.get(measure, {}))
        }

        def arms(index: int, seed: int) -> Arms:
            def pruned(scores: Scores) -> PipelineArm:
                salt = self.tasks[index].id
                return PipelineArm(prune_pipeline(pipeline, scores, budget, rule, salt))

            return {
                UNPRUNED: [PipelineArm(pipeline)],
                EXPLAINER: [pruned(own[index]) for own in predicted],
                **{arm: [pruned(scores)] for arm, scores in fixed.items()},
                RANDOM: [pruned(random_scores(pipeline.graph, seed))],
            }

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
        questions = [task.statement for task in self.tasks]
        predicted = [
            explainer.responsibility(pipeline.graph, questions)
            for explainer in explainers
            if explainer.card.predicts_responsibility  # none does whose labels solved no problem
        ]

        async def unsolved(task: Task) -> Documents | Failure | None:
            try:
                client = JsonClient(runner, task, ("evaluate", self.seed, "first"))
                run, documents = await run_pipeline(pipeline, client)
                return None if (await runner.outcome(task, run)).correct else documents
            except CallFailedError as error:
                return Failure.of(error)

        def arms(index: int, seed: int) -> Arms:
            if (documents := first_runs[index]) is None:
                return {}
            if isinstance(documents, Failure):
                return {RETRY: [documents]}

            def mending(scores: Mapping[str, float]) -> PipelineArm:
                every = {name: scores.get(name, 0.0) for name in features}
                chosen = highest(every, count, self.tasks[index].id)
                return PipelineArm(pipeline, partial(repair, pipeline, chosen, documents))

            return {
                RETRY: [PipelineArm(pipeline)],
                EXPLAINER: [mending(own[index]) for own in predicted],
                "responsibility": [mending(responsibility)] if tells_apart(responsibility) else [],
                RANDOM: [mending(random_scores(pipeline.graph, seed).agents)],
                "earliest": [mending({name: -place for place, name in enumerate(features)})],
                "longest": [mending({n: len(as_text(v).split()) for n, v in documents.items()})],
            }

        first_runs = await for_each(self.tasks, unsolved, width_to_fill(runner.llm, 1))
        temperature = max(VARIED_TEMPERATURE, runner.sampling.temperature)
        return await self._run(arms, runner.at_temperature(temperature))

    async def checks(self, pairs: Sequence[Collection[str]], runner: Runner) -> list[Record]:
        """Checking these pairs, against checking none and as many random ones."""
        pipeline = self.pipeline

        def arms(index: int, seed: int) -> Arms:
            drawn = random.Random(seed).sample(list(combinations(pipeline.features, 2)), len(pairs))
            return {
                UNPRUNED: [PipelineArm(pipeline)],
                "failing_pairs": [PipelineArm(pipeline, partial(run_checked, pipeline, pairs))],
                RANDOM: [PipelineArm(pipeline, partial(run_checked, pipeline, drawn))],
            }

        return await self._run(arms, runner)

    async def variants(self, pipelines: Mapping[str, Pipeline], runner: Runner) -> list[Record]:
        arms = {name: [PipelineArm(pipeline)] for name, pipeline in pipelines.items()}
        return await self._run(lambda index, seed: arms, runner)

    async def suggest_backends(
        self, rankings: Mapping[str, FeatureRanking], stages: int, runner: Runner
    ) -> tuple[Pipeline, list[Failure]]:
        """Start with the back end that solves most, and try the others in its weightiest stages.

        A swap stays only if it solves more of the tasks. `rankings` is by back end.
        """
        start = max(rankings, key=lambda backend: rankings[backend].pass_rate)
        best, shares = self.pipeline.wholly_on(start), rankings[start].responsibility
        weighty = sorted(best.planners, key=lambda s: -sum(shares.get(name, 0) for name in s.names))
        failures: dict[str, Failure] = {}
        for stage in weighty[:stages]:
            # The present choice comes first, and so wins a tie.
            options = {name: best.assigned({stage.id: name}) for name in [start, *rankings]}
            records = await self.variants(options, runner)
            failures |= failures_by_task(records)
            scored = score_arms(records)
            best = options[max(options, key=lambda name: scored[name].tables["accuracy"].sum())]
        return best, list(failures.values())

    def _as_scores(self, ranking: Mapping[str, float], hiding: Mapping[str, float]) -> Scores:
        """What was never measured is kept. With no effects of hiding, readings follow features."""
        features = {name: ranking.get(name, inf) for name in self.pipeline.features}
        readings = self.pipeline.readings
        by_edge = {e: hiding.get(str(e), inf) if hiding else features[e.source] for e in readings}
        return Scores(features, by_edge)

    async def _run(self, arms: Callable[[int, int], Arms], runner: Runner) -> list[Record]:
        """`arms` gets a task's index, and the seed of its random choices in one repeat."""
        trials = []
        for index, task in enumerate(self.tasks):
            repeats = [arms(index, derive_seed(self.seed, n, task.id)) for n in range(self.repeats)]
            if any(repeats):
                trials.append(Trial.of(task, self.pipeline.graph, self.seed, repeats))
        return await run_trials(trials, runner) if trials else []


def pipeline_setting(pipeline: Pipeline, llm: str, dataset: str, budget: str) -> Setting:
    return Setting(llm, dataset, pipeline.name, len(pipeline.features), budget)


def have_learned(explainers: _Explainers, measure: str) -> bool:
    """Whether each had labels of `responsibility`, `omission` or `hiding`, for any pipeline."""
    return all(any(measure in means for means in e.card.feature_means.values()) for e in explainers)
