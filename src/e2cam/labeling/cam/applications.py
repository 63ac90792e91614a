"""Acting on the analysis: pruning features, repairing a failed run, and checking documents."""

import json
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule, Scores, best_of
from e2cam.labeling.cam.corruption import rewrite
from e2cam.labeling.cam.execution import JsonClient, run_pipeline
from e2cam.labeling.cam.pipeline import Documents, Pipeline
from e2cam.labeling.cam.prompts import RECONCILE, REPAIR
from e2cam.runtime.run import Call, Run, RunSpec
from e2cam.runtime.runner import Runner

_EDITOR = "(editor)"  # the agent of the calls that rewrite features


@dataclass(frozen=True)
class PipelineArm:
    """One way to run a pipeline in an evaluation."""

    pipeline: Pipeline
    job: Callable[[JsonClient], Awaitable[Run]] | None = None  # in place of a plain run

    async def run(self, spec: RunSpec, runner: Runner) -> Run:
        client = JsonClient(runner, spec.task, spec.stream)
        if self.job:
            return await self.job(client)
        return (await run_pipeline(self.pipeline, client))[0]


def highest(scores: Mapping[str, float], count: int, salt: str) -> list[str]:
    return best_of(list(scores), scores, count, 0, salt)


def prune_pipeline(
    pipeline: Pipeline, scores: Scores, budget: Budget, rule: PruningRule, salt: str
) -> Pipeline:
    """Omit the budget's N% of the features, and then hide E% of the readings that remain."""
    features = pipeline.features
    count = max(rule.kept(len(features), budget.agents), 1)
    kept = best_of(features, scores.agents, count, rule.tie_seed, salt)
    stages = {pipeline.coder.id, *(pipeline.stage_of(name).id for name in kept)}
    readings = [e for e in pipeline.readings if e.source in kept and e.target in stages]
    shown = best_of(
        readings, scores.edges, rule.kept(len(readings), budget.edges), rule.tie_seed, salt
    )
    return pipeline.without(set(features) - set(kept), set(readings) - set(shown))


async def repair(
    pipeline: Pipeline, features: Collection[str], failed: Documents, client: JsonClient
) -> Run:
    """The repairer sees the problem's statement and these features, and never a test's result."""
    mended = await rewrite(REPAIR, pipeline, features, failed, client)
    return await _after_editing((), pipeline, client, mended, failed)


async def run_checked(
    pipeline: Pipeline, pairs: Sequence[Collection[str]], client: JsonClient
) -> Run:
    """Before the code is written, one call for each pair brings its features into agreement."""
    planned, documents = await run_pipeline(pipeline, client, writes_code=False)
    mended: Documents = {}
    for pair in pairs:
        current = {**documents, **mended}
        checked = await rewrite(RECONCILE, pipeline, pair, current, client)
        mended = {**mended, **{n: value for n, value in checked.items() if value != current[n]}}
    return await _after_editing(planned.calls, pipeline, client, mended, documents)


async def _after_editing(
    earlier: Sequence[Call], pipeline: Pipeline, client: JsonClient, new: Documents, old: Documents
) -> Run:
    """The stages' second turns, after the rewrites that `client` has paid for."""
    edit = Call(_EDITOR, 0, tuple(call.turn for call in earlier), client.as_reply(json.dumps(new)))
    run, _ = await run_pipeline(pipeline, client, new, pinned=old)
    again = (replace(c, nth=1, read=(edit.turn, *((s, 1) for s, _ in c.read))) for c in run.calls)
    return replace(run, calls=(*earlier, edit, *again))
