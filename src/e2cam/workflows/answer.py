"""Answering one question with as much of a team as the explainer asks for."""

import asyncio
import logging
from typing import TYPE_CHECKING

from e2cam.errors import E2camError
from e2cam.explainer.hindsight import Hindsight
from e2cam.explainer.scope import rates_of
from e2cam.graph.budget import Adaptive, AnyBudget, Cut
from e2cam.graph.team import Team
from e2cam.io.limits import is_serving
from e2cam.labeling.labels import Label
from e2cam.llm.backend import CallFailedError
from e2cam.pruners.adaptive import follow
from e2cam.report.steps import Answer, steps_of
from e2cam.runtime.background import computed, run_on, serving_loop
from e2cam.runtime.executor import Executor
from e2cam.runtime.run import Run, RunSpec
from e2cam.runtime.runner import Runner
from e2cam.tasks.grading.answers import extract_answer
from e2cam.tasks.task import Task
from e2cam.workflows.serving import served
from e2cam.workflows.session import SessionSettings

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_log = logging.getLogger(__name__)


async def answer(
    explainer: "TrainedExplainer",
    team: Team,
    task: Task,
    budget: AnyBudget,
    settings: SessionSettings,
    seed: int,
    stores_calls: bool = True,
    max_steps: int | None = None,
) -> Answer:
    """From any loop, which runs nothing of it but the team's own async functions."""
    caller = asyncio.get_running_loop()

    async def request() -> Answer:
        is_serving.set(True)
        async with served(settings, stores_calls, task, team, caller) as (session, runner):
            cut = explainer.checked(budget, session.use([team], max_steps))
            return await _answer(explainer, team, task, cut, seed, runner)

    try:
        return await run_on(serving_loop(), request())
    except CallFailedError as error:
        raise E2camError(f"The team gave no answer. {error}") from error


async def _answer(
    explainer: "TrainedExplainer", team: Team, task: Task, budget: Cut, seed: int, runner: Runner
) -> Answer:
    """With the seeds of an evaluation's first repeat, so that the two share their calls."""
    if not isinstance(budget, Adaptive):
        (team,) = await computed(explainer.prune, [team], [task.statement], budget)
    talk = Executor(RunSpec(team, task, ("evaluate", seed, 0)), runner.speak, spares_voters=True)
    if isinstance(budget, Adaptive):
        threshold = await computed(explainer.threshold, budget, team, runner.prices)
        rates = rates_of(team, runner.prices)
        # Past the cache, which is for evaluations: they ask again for each budget and repeat.
        policy = await computed(explainer.policy.__wrapped__, team, task.statement, rates)
        *_, last = await follow(policy, talk, threshold, budget.max_steps)
        assert last.answer
        run, stopped = talk.ended_with(talk.calls[last.answer].reply.text), last.reason
    else:
        run, stopped = (
            await talk.take_all(with_answers=True),
            "every turn of the pruned team was taken",
        )
    if not (reply := run.answer):
        raise [*talk.failures.values()][-1]
    failed = {agent or "(decider)": str(error) for (agent, _), error in talk.failures.items()}
    for agent, why in failed.items():
        _log.warning("The team answered without %s. %s", agent, why)
    steps = steps_of(talk.steps or run.levels, run.by_turn)
    money = None if failed else runner.money(run)  # a failed call may have been billed
    return Answer(extract_answer(task, reply), reply, steps, stopped, run.tokens, money, failed)


def replayed_answer(
    explainer: "TrainedExplainer", team: Team, label: Label, budget: Adaptive
) -> Answer:
    """From the calls of a label's first repetition."""
    threshold, policy = explainer.threshold(budget, team), explainer.policy(team, label.question)
    decisions, said = policy.replayed(Hindsight(label), threshold, budget.max_steps)
    last = decisions[-1]
    steps = steps_of([d.step for d in decisions], said)
    assert last.answer
    final, tokens = said[last.answer], Run(team, tuple(said.values())).tokens
    return Answer(final.answer, final.reply.text, steps, last.reason, tokens, None)
