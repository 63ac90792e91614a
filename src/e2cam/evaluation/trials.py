"""Runs the unpruned team and its pruned versions on the same tasks and seeds."""

from collections.abc import Sequence

from e2cam.evaluation.plan import Entry, Trial
from e2cam.evaluation.records import Record
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id
from e2cam.labeling.cam.applications import PipelineArm
from e2cam.labeling.labels import Failure
from e2cam.llm.backend import CallFailedError
from e2cam.runtime.concurrency import for_each, settle, width_to_fill
from e2cam.runtime.run import RunSpec
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Outcome

Outcomes = dict[RunSpec, Outcome | Failure]


async def run_trials(
    trials: Sequence[Trial], runner: Runner, known: Outcomes | None = None
) -> list[Record]:
    """Comparisons of the same cases may share `known`, and then repeat no run."""
    repeats = 1 + max(entry.repeat for entry in trials[0].entries)
    records = await for_each(
        trials,
        lambda trial: run_trial(trial, runner, {} if known is None else known),
        width_to_fill(runner.llm, repeats),
    )
    return [record for group in records for record in group]


async def run_trial(trial: Trial, runner: Runner, known: Outcomes) -> list[Record]:
    graph = graph_id(trial.team)

    def record(entry: Entry, result: Outcome | Failure, ran: Team | None = None) -> Record:
        nodes, edges = (ran.agent_ids, ran.edges) if ran else ((), ())
        if isinstance(entry.choice, PipelineArm):
            nodes, edges = entry.choice.pipeline.features, entry.choice.pipeline.readings
        return Record(
            task_id=trial.task.id,
            graph_id=graph,
            pruner=entry.pruner,
            training=entry.training,
            repeat=entry.repeat,
            status="failed" if isinstance(result, Failure) else "ok",
            failure=result if isinstance(result, Failure) else None,
            outcome=result if isinstance(result, Outcome) else None,
            nodes=nodes,
            edges=edges,
        )

    async def measure(spec: RunSpec) -> None:
        try:
            known[spec] = await runner.accounted(spec.task, await runner.run(spec))
        except CallFailedError as error:
            known[spec] = Failure.of(error)

    async def resolve(entry: Entry) -> Record:
        if isinstance(choice := entry.choice, Failure):
            return record(entry, choice)
        if isinstance(choice, Team):
            return record(entry, known[trial.run(choice, entry.repeat)], choice)
        # A stage's call hides its reviews, so a pipeline's steps would come out too few.
        grade = runner.outcome if isinstance(choice, PipelineArm) else runner.accounted
        try:
            run = await choice.run(trial.run(trial.team, entry.repeat), runner)
            return record(entry, await grade(trial.task, run), run.team)
        except CallFailedError as error:
            return record(entry, Failure.of(error))

    try:
        runner = await runner.judging_by(RunSpec(trial.team, trial.task, ("reference", trial.seed)))
    except CallFailedError as error:
        return [record(entry, Failure.of(error)) for entry in trial.entries]
    await settle(measure(spec) for spec in trial.known_runs if spec not in known)
    return await settle(map(resolve, trial.entries))
