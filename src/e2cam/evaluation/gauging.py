"""What each threshold of an adaptive explainer saves on a live team. No answer is graded."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from e2cam.errors import E2camError
from e2cam.explainer.policy import Said
from e2cam.explainer.scope import rates_of
from e2cam.explainer.thresholds import bisections, costs_of
from e2cam.graph.team import Team
from e2cam.labeling.labels import Failure
from e2cam.llm.backend import CallFailedError
from e2cam.pruners.adaptive import follow
from e2cam.runtime.concurrency import for_each
from e2cam.runtime.run import Case, RunSpec, senders_by_turn
from e2cam.runtime.runner import Executor, Runner
from e2cam.runtime.threads import computed

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_log = logging.getLogger(__name__)


def most_calls(team: Team, thresholds: int) -> int:
    """An agent that can hear nobody makes the same call at every threshold."""
    return team.calls * (1 + thresholds * any(senders_by_turn(team).values()))


async def live_savings(
    explainer: "TrainedExplainer",
    cases: Sequence[Case],
    max_steps: int | None,
    seed: int,
    runner: Runner,
) -> tuple[tuple[float, ...], list[Failure]]:
    """In percent of the whole runs' cost. A task that fails is left out."""
    if cases[0][1].program:
        if max_steps:
            raise E2camError("A program takes its own steps. Leave max_steps out of the budget.")
        most = len(cases) * (1 + len(explainer.adaptive.thresholds))
        _log.warning(f"The program will now run at most {most:,} times, with its tools.")
    costs, failures = dict[int, list[float]](), list[Failure]()

    async def measure(index: int) -> None:
        task, team = cases[index]
        try:
            costs[index] = await _costs(explainer, RunSpec(team, task, (seed,)), max_steps, runner)
        except CallFailedError as error:
            failures.append(Failure.of(error))

    await for_each(range(len(cases)), measure, runner.llm.concurrency)
    if len(failures) > len(costs):
        raise E2camError(f"Most tasks failed, so no threshold is set. {failures[0].reason}")
    whole, *spent = np.sum([costs[index] for index in sorted(costs)], axis=0)
    return tuple((100 * (1 - np.array(spent) / whole)).round(3).tolist()), failures


async def _costs(
    explainer: "TrainedExplainer", spec: RunSpec, max_steps: int | None, runner: Runner
) -> list[float]:
    """The whole run's, and then each threshold's."""
    rates, thresholds = rates_of(spec.team, runner.prices), explainer.adaptive.thresholds
    policy, runs = explainer.policy(spec.team, spec.task.statement, rates), dict[int, Said]()
    for index in bisections(runs, len(thresholds)):
        if spec.team.program:
            run = await runner.run(spec, partial(computed, policy.admits, thresholds[index]))
            runs[index] = dict(sorted(run.by_turn.items()))  # whichever reply came first
        else:
            await follow(policy, talk := Executor(spec, runner.speak), thresholds[index], max_steps)
            runs[index] = talk.calls
    return [policy.spent((await runner.run(spec)).by_turn), *costs_of(policy, runs)]
