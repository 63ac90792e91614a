"""Suggests a back end for each stage of a pipeline, from the rankings."""

from collections.abc import Mapping

from e2cam.evaluation.pipeline_trials import PipelineTrials
from e2cam.evaluation.ranking import FeatureRanking
from e2cam.evaluation.records import failures_by_task
from e2cam.evaluation.results import score_arms
from e2cam.labeling.cam.pipeline import Pipeline
from e2cam.labeling.labels import Failure
from e2cam.runtime.runner import Runner


async def suggest_backends(
    rankings: Mapping[str, FeatureRanking], calibration: PipelineTrials, stages: int, runner: Runner
) -> tuple[Pipeline, list[Failure]]:
    """Start with the back end that solves most, and try the others in its weightiest stages.

    A swap stays only if it solves more calibration problems. `rankings` is by back end.
    """
    start = max(rankings, key=lambda backend: rankings[backend].pass_rate)
    best, shares = calibration.pipeline.wholly_on(start), rankings[start].responsibility
    weighty = sorted(best.planners, key=lambda s: -sum(shares.get(name, 0) for name in s.names))
    failures: dict[str, Failure] = {}
    for stage in weighty[:stages]:
        # The present choice comes first, and so wins a tie.
        options = {name: best.assigned({stage.id: name}) for name in [start, *rankings]}
        records = await calibration.variants(options, runner)
        failures |= failures_by_task(records)
        scored = score_arms(records)
        best = options[max(options, key=lambda name: scored[name].accuracy.sum())]
    return best, list(failures.values())
