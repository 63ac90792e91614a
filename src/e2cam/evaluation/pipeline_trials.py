"""Paired comparisons of ways to run a code pipeline: pruned, repaired, checked or hybrid."""

import random
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from math import inf

from e2cam.evaluation.plan import EXPLAINER, GLOBAL, RANDOM, UNPRUNED
from e2cam.evaluation.records import Record
from e2cam.evaluation.results import Setting
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule, Scores
from e2cam.graph.team_file import graph_id
from e2cam.hashing import derive_seed
from e2cam.labeling.cam.analysis import tells_apart
from e2cam.labeling.cam.applications import highest, prune_pipeline, repair, run_checked
from e2cam.labeling.cam.execution import run_pipeline
from e2cam.labeling.cam.json_client import VARIED_TEMPERATURE, JsonClient
from e2cam.labeling.cam.pipeline import Pipeline
from e2cam.labeling.cam.prompts import as_text
from e2cam.labeling.labels import Failure
from e2cam.llm.backend import CallFailedError
from e2cam.pruners.static import random_scores
from e2cam.runtime.concurrency import for_each, settle, width_to_fill
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Outcome, Task

RETRY = "retry"
REPAIR_ARMS = (RETRY, EXPLAINER, "responsibility", RANDOM, "earliest", "longest")
_GLOBAL_MEASURES = ("responsibility", "omission")
_Job = Callable[[JsonClient], Awaitable[Outcome]]
_ByTask = Mapping[str, Mapping[str, float]]  # scores of features, by task id


@dataclass(frozen=True)
class _Arm:
    name: str
    pipeline: Pipeline
    training: int = 0
    job: _Job | None = None  # in place of a plain run

    async def run(self, client: JsonClient) -> Outcome:
        if self.job:
            return await self.job(client)
        outcome, _ = await run_pipeline(self.pipeline, client)
        return outcome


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
        predicted: Sequence[Mapping[str, Scores]],
        runner: Runner,
    ) -> list[Record]:
        """`rankings` are global, by measure. `predicted` has each explainer's scores."""
        pipeline = self.pipeline
        fixed = {
            GLOBAL + measure: self._as_scores(rankings[measure], rankings.get("hiding", {}))
            for measure in _GLOBAL_MEASURES
            if tells_apart(rankings.get(measure, {}))
        }

        async def arms(task: Task, seed: int) -> list[_Arm]:
            pruned = partial(prune_pipeline, pipeline, budget=budget, rule=rule, salt=task.id)
            return [
                _Arm(UNPRUNED, pipeline),
                *(_Arm(EXPLAINER, pruned(own[task.id]), i) for i, own in enumerate(predicted)),
                *(_Arm(name, pruned(scores)) for name, scores in fixed.items()),
                _Arm(RANDOM, pruned(random_scores(pipeline.graph, seed))),
            ]

        return await self._run(arms, runner)

    async def repairs(
        self,
        count: int,
        responsibility: Mapping[str, float],
        predicted: Sequence[_ByTask],
        runner: Runner,
    ) -> list[Record]:
        """Only tasks whose first run fails take part. A retry at temperature 0 would repeat it."""
        pipeline, features = self.pipeline, self.pipeline.features
        temperature = max(VARIED_TEMPERATURE, runner.sampling.temperature)
        fixed = {"responsibility": responsibility} if tells_apart(responsibility) else {}

        async def arms(task: Task, seed: int) -> list[_Arm]:
            first = JsonClient(runner, task, ("evaluate", self.seed, "first"))
            outcome, documents = await run_pipeline(pipeline, first)
            if outcome.correct:
                return []

            def mending(name: str, scores: Mapping[str, float], training: int = 0) -> _Arm:
                chosen = highest({f: scores.get(f, 0.0) for f in features}, count, task.id)
                return _Arm(name, pipeline, training, partial(repair, pipeline, chosen, documents))

            lengths = {name: len(as_text(value).split()) for name, value in documents.items()}
            return [
                _Arm(RETRY, pipeline),
                *(mending(EXPLAINER, scores[task.id], i) for i, scores in enumerate(predicted)),
                *(mending(name, scores) for name, scores in fixed.items()),
                mending(RANDOM, random_scores(pipeline.graph, seed).agents),
                mending("earliest", {name: -place for place, name in enumerate(features)}),
                mending("longest", lengths),
            ]

        return await self._run(arms, runner.at_temperature(temperature), RETRY)

    async def checks(self, pairs: Sequence[Collection[str]], runner: Runner) -> list[Record]:
        """Checking these pairs, against checking none and as many random ones."""
        pipeline = self.pipeline

        async def arms(task: Task, seed: int) -> list[_Arm]:
            drawn = random.Random(seed).sample(list(combinations(pipeline.features, 2)), len(pairs))
            return [
                _Arm(UNPRUNED, pipeline),
                _Arm("failing_pairs", pipeline, job=partial(run_checked, pipeline, pairs)),
                _Arm(RANDOM, pipeline, job=partial(run_checked, pipeline, drawn)),
            ]

        return await self._run(arms, runner)

    async def variants(self, pipelines: Mapping[str, Pipeline], runner: Runner) -> list[Record]:
        async def arms(task: Task, seed: int) -> list[_Arm]:
            return [_Arm(name, pipeline) for name, pipeline in pipelines.items()]

        return await self._run(arms, runner)

    def _as_scores(self, ranking: Mapping[str, float], hiding: Mapping[str, float]) -> Scores:
        """What was never measured is kept. With no effects of hiding, readings follow features."""
        features = {name: ranking.get(name, inf) for name in self.pipeline.features}
        readings = self.pipeline.readings
        by_edge = {e: hiding.get(str(e), inf) if hiding else features[e.source] for e in readings}
        return Scores(features, by_edge)

    async def _run(
        self,
        arms_of: Callable[[Task, int], Awaitable[list[_Arm]]],
        runner: Runner,
        reference: str = UNPRUNED,
    ) -> list[Record]:
        """`arms_of` gets a task, and the seed of its random choices in one repeat."""
        records: dict[tuple[int, int], list[Record]] = {}
        whole = graph_id(self.pipeline.graph)

        def record(task: Task, repeat: int, arm: _Arm, result: Outcome | Failure) -> Record:
            parts = arm.pipeline.features, arm.pipeline.readings
            return Record.of(task.id, whole, arm.name, arm.training, repeat, *parts, result)

        async def run_arm(task: Task, repeat: int, arm: _Arm) -> Record:
            try:
                outcome = await arm.run(JsonClient(runner, task, ("evaluate", self.seed, repeat)))
            except CallFailedError as error:
                return record(task, repeat, arm, Failure.of(error))
            return record(task, repeat, arm, outcome)

        async def run_task(key: tuple[int, int]) -> None:
            task, repeat = self.tasks[key[0]], key[1]
            try:
                arms = await arms_of(task, derive_seed(self.seed, repeat, task.id))
            except CallFailedError as error:
                unplanned = _Arm(reference, self.pipeline)
                records[key] = [record(task, repeat, unplanned, Failure.of(error))]
            else:
                records[key] = await settle(run_arm(task, repeat, arm) for arm in arms)

        keys = [(i, repeat) for i in range(len(self.tasks)) for repeat in range(self.repeats)]
        await for_each(keys, run_task, width_to_fill(runner.llm, 2))
        return [entry for key in keys for entry in records[key]]


def pipeline_setting(pipeline: Pipeline, llm: str, dataset: str, budget: str) -> Setting:
    return Setting(llm, dataset, pipeline.name, len(pipeline.features), budget)
