"""Runs the unpruned team and its pruned versions on the same tasks and seeds."""

from collections.abc import Sequence

from e2cam.evaluation.controls import prune_to_tokens
from e2cam.evaluation.plan import Entry, TokenMatch, Trial
from e2cam.evaluation.records import Record
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id
from e2cam.labeling.labels import Failure
from e2cam.llm.backend import CallFailedError
from e2cam.runtime.concurrency import for_each, settle, width_to_fill
from e2cam.runtime.executor import Run
from e2cam.runtime.runner import Outcome, Runner

Outcomes = dict[Run, Outcome | Failure]


async def run_trials(
    trials: Sequence[Trial], runner: Runner, known: Outcomes | None = None
) -> list[Record]:
    """Comparisons of the same cases may share `known`, and then repeat no run."""
    records: list[list[Record]] = [[] for _ in trials]

    async def run_trial(index: int) -> None:
        records[index] = await _run_trial(trials[index], runner, {} if known is None else known)

    repeats = 1 + max(entry.repeat for entry in trials[0].entries)
    await for_each(range(len(trials)), run_trial, width_to_fill(runner.llm.concurrency, repeats))
    return [record for group in records for record in group]


async def _run_trial(trial: Trial, runner: Runner, known: Outcomes) -> list[Record]:
    async def measure(run: Run) -> Outcome | Failure:
        if run not in known:
            try:
                known[run], _ = await runner.run(run)
            except CallFailedError as error:
                known[run] = Failure.of(error)
        return known[run]

    async def resolve(entry: Entry) -> tuple[Team | None, Outcome | Failure]:
        choice = entry.choice
        if isinstance(choice, TokenMatch):
            whole = trial.run(trial.team, entry.repeat)
            if isinstance(failure := known[whole], Failure):
                return None, failure
            trace = await runner.trace(whole)  # from the store
            choice = prune_to_tokens(trial.team, choice.like, trace, choice.seed)
        if isinstance(choice, Failure):
            return None, choice
        return choice, await measure(trial.run(choice, entry.repeat))

    await settle(map(measure, trial.known_runs))
    results = await settle(map(resolve, trial.entries))
    records, names = [], (trial.task.id, graph_id(trial.team))
    for entry, (team, result) in zip(trial.entries, results, strict=True):
        parts = (team.agent_ids, team.edges) if team else ((), ())
        records.append(
            Record.of(*names, entry.pruner, entry.training, entry.repeat, *parts, result)
        )
    return records
