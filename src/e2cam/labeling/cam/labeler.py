"""CAM's labels: each feature's responsibility, and the effects of omitting and of hiding it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from e2cam.errors import E2camError
from e2cam.graph.team import Mask, Part, Team
from e2cam.hashing import digest
from e2cam.labeling.cam import prompts
from e2cam.labeling.cam.analysis import Analysis, CauseSearch, responsibility
from e2cam.labeling.cam.causes import CauseFinder
from e2cam.labeling.cam.corruption import most_rewrites
from e2cam.labeling.cam.execution import JsonClient, run_pipeline, unless_unusable
from e2cam.labeling.cam.pipeline import Documents, Pipeline, Value, pipeline_to_dict
from e2cam.labeling.cam.settings import CamOptions
from e2cam.labeling.labeler import Labeler
from e2cam.labeling.labels import Label, MeasuredRun, effect_fields
from e2cam.llm.calls import Sampling
from e2cam.runtime.concurrency import all_or_none, settle
from e2cam.runtime.run import Case
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Outcome, Task

_NOMINEES = 3


@dataclass(frozen=True, kw_only=True)
class CamLabeler(Labeler):
    """The team of each case is the pipeline's graph."""

    pipeline: Pipeline
    options: CamOptions
    samplings: Mapping[str, Sampling]  # by back end
    donors: Sequence[Task] = ()  # the problems whose features may be borrowed
    allowance: int | None = None  # of calls for each problem, retries included

    def most_calls(self, *case: object) -> int:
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

    def within(self, cases: Sequence[Case], max_calls: int) -> tuple[Self, Sequence[Case]]:
        """A labeler that holds each problem to its share, and the leading ones that it pays for."""
        if not (leading := cases[: max_calls // self.most_calls()]):
            raise E2camError(
                f"max_calls={max_calls} is too few: one problem can take {self.most_calls()}. "
                "Raise it, or lower labeler.max_executions or labeler.confirm."
            )
        return replace(self, allowance=max_calls // len(leading)), leading

    def _own_fields(self, task: Task, team: Team) -> dict[str, Any]:
        samplings = {backend: vars(sampling) for backend, sampling in self.samplings.items()}
        inputs = digest(task.plain, self.pipeline.plain, samplings, prompts.wording(task))[:16]
        no_rules = {"utility_rule": None, "pruning_rule": None}
        return {"intervention": "omit", "inputs": inputs, **no_rules}

    def is_complete(self, label: Label) -> bool:
        """Labels from before corruptions were checked are made again, mostly from stored calls."""
        return super().is_complete(label) and "nli" in dict(label.conditions.options)

    async def _measure(self, label: Label, task: Task, team: Team, runner: Runner) -> Label:
        pipeline, options, seed = self.pipeline, self.options, self.conditions.seed
        client = JsonClient(runner, task, ("cam", seed, 0), self.allowance)
        documents: dict[str, Value] = {}  # of the first unperturbed run

        async def measure(variant: Pipeline, removed: Mask, repetition: int) -> MeasuredRun:
            own = replace(client, stream=("cam", seed, repetition))
            run, written = await run_pipeline(variant, own)
            if not (removed or repetition):
                documents.update(written)
            return MeasuredRun.of(removed, repetition, await runner.outcome(task, run), run)

        async def repeat(variant: Pipeline, *removed: Part) -> list[MeasuredRun]:
            # Cancelling the others at an unusable one would leave the tally to timing.
            return await settle(measure(variant, removed, n) for n in range(options.repetitions))

        intact, search, nominated = await repeat(pipeline), None, None
        if intact[0].outcome.correct:
            search = await CauseFinder(pipeline, options, client, documents, self.donors).find()
            if options.baselines:
                nominated = await unless_unusable(_nominate(pipeline, documents, client))
        variants = self._variants().items()
        omitted = await all_or_none(unless_unusable(repeat(v, part)) for part, v in variants)
        runs = (*intact, *(run for repeated in omitted for run in repeated or ()))
        label = label.having(runs=runs)
        baseline, without = label.baseline, label.without
        analysis = Analysis(
            pipeline=pipeline_to_dict(pipeline),
            documents=documents,
            search=search,
            unusable_omissions=sum(not runs for runs in omitted),
            nominated=tuple(nominated or ()),
            cut_off=sum(cut_off for cut_off, _ in client.tally.values()),
            unparsable=sum(unparsable for _, unparsable in client.tally.values()),
        )
        parts: dict[Part, dict[str, Any]] = {
            edge: _effect(baseline, without.get(edge)) for edge in pipeline.readings
        }
        for name in pipeline.features:
            parts[name] = _effect(baseline, without.get(name))
            parts[name]["responsibility"] = _responsibility(name, search)
        return label.with_parts(parts, analysis=analysis.model_dump(mode="json"))

    def _variants(self) -> dict[Part, Pipeline]:
        """By the feature, reading or stage that each lacks."""
        pipeline, options = self.pipeline, self.options
        variants: dict[Part, Pipeline] = {}
        for name in pipeline.features if options.omit_features else ():
            variants[name] = pipeline.without([name])
        for edge in pipeline.readings if options.hide_readings else ():
            variants[edge] = pipeline.without(hidden=[edge])
        for stage in pipeline.planners if options.baselines else ():
            variants[stage.id] = pipeline.without(stage.names)
        return variants


async def _nominate(pipeline: Pipeline, documents: Documents, client: JsonClient) -> list[str]:
    """The features that the coder's model, asked outright, thinks matter most."""
    count = min(_NOMINEES, len(pipeline.features))
    notes = {name: documents[name] for name in pipeline.features}
    name = {"type": "string", "enum": pipeline.features}
    wanted = {"notes": {"type": "array", "items": name, "minItems": count, "maxItems": count}}
    prompt = prompts.nomination_prompt(client.task, notes, count)
    reply = await client.ask(pipeline.coder.backend, prompt, wanted, "nominate")
    return list(dict.fromkeys(reply["notes"]))[:count]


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
