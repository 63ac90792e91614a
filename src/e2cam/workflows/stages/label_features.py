"""What labelling a pipeline needs beyond labelling a team."""

from collections.abc import Sequence
from dataclasses import replace

from e2cam.errors import E2camError
from e2cam.hashing import digest
from e2cam.io.console import say
from e2cam.labeling.cam.labeler import CamLabeler
from e2cam.labeling.cam.meaning import load_models
from e2cam.labeling.cam.pipeline import Pipeline
from e2cam.labeling.cam.pipeline_file import pipeline_to_dict
from e2cam.labeling.cam.settings import CamLabelerSettings
from e2cam.report.ranking_files import RankingInputs
from e2cam.tasks.task import Task
from e2cam.workflows.session import Session


def cam_labeler(
    settings: CamLabelerSettings,
    session: Session,
    pipeline: Pipeline,
    dataset: str,
    seed: int,
    donors: Sequence[Task],
) -> CamLabeler:
    """`donors` ignore `limit`, so that a problem's label does too."""
    llm, options = session.llm_of(pipeline), settings.options
    if llm.startswith("simulated/"):
        options = options.simulated
    if options.nli and not session.dry_run:  # before any call is paid for
        load_models(options)
    samplings = {
        s.backend: session.sampling_of(s.backend, session.sampling) for s in pipeline.stages
    }
    return CamLabeler(dataset, pipeline, options, llm, samplings, seed, donors=donors)


def affordable(
    labeler: CamLabeler, tasks: Sequence[Task], calls: int | None
) -> tuple[CamLabeler, Sequence[Task]]:
    """The leading tasks, and a labeler that holds each to its share of the calls."""
    if calls is None:
        return labeler, tasks
    if calls < labeler.most_calls:
        raise E2camError(
            f"max_calls={calls} is too few: one problem can take {labeler.most_calls}. Raise it, "
            "or lower labeler.max_executions or labeler.confirm."
        )
    leading = tasks[: calls // labeler.most_calls]
    say(f"max_calls={calls} pays for {len(leading)} of {len(tasks)} problems.")
    return replace(labeler, allowance=calls // len(leading)), leading


def pipeline_digest(pipeline: Pipeline) -> str:
    return digest(pipeline.plain)[:12]


def ranking_inputs(labeler: CamLabeler, given: tuple[str, ...]) -> RankingInputs:
    pipeline = pipeline_to_dict(labeler.pipeline)
    return RankingInputs(llm=labeler.llm, dataset=labeler.dataset, pipeline=pipeline, given=given)
