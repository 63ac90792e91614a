"""Acting on the analysis: pruning features, repairing a failed run, and checking documents."""

from collections.abc import Collection, Mapping, Sequence

from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule, Scores, best_of
from e2cam.labeling.cam.execution import run_pipeline, write_documents
from e2cam.labeling.cam.json_client import JsonClient
from e2cam.labeling.cam.pipeline import Documents, Pipeline
from e2cam.labeling.cam.prompts import RECONCILE, REPAIR
from e2cam.labeling.cam.rewriting import rewrite
from e2cam.tasks.task import Outcome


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
) -> Outcome:
    """The repairer sees the problem's statement and these features, and never a test's result."""
    mended = await rewrite(REPAIR, pipeline, features, failed, client)
    outcome, _ = await run_pipeline(pipeline, client, mended, pinned=failed)
    return outcome


async def run_checked(
    pipeline: Pipeline, pairs: Sequence[Collection[str]], client: JsonClient
) -> Outcome:
    """Before the code is written, one call for each pair brings its features into agreement."""
    documents = await write_documents(pipeline, client)
    mended: Documents = {}
    for pair in pairs:
        current = {**documents, **mended}
        checked = await rewrite(RECONCILE, pipeline, pair, current, client)
        mended = {**mended, **{n: value for n, value in checked.items() if value != current[n]}}
    outcome, _ = await run_pipeline(pipeline, client, mended, pinned=documents)
    return outcome
