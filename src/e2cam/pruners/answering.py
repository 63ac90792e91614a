"""Answering one question with as much of a team as the explainer asks for."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING

from e2cam.errors import E2camError
from e2cam.explainer.hindsight import Hindsight
from e2cam.explainer.scope import rates_of
from e2cam.graph.budget import Adaptive, Cut
from e2cam.graph.team import Team
from e2cam.hashing import question_digest
from e2cam.labeling.labels import Label
from e2cam.pruners.adaptive import follow
from e2cam.runtime.run import Call, Run, RunSpec, Turn
from e2cam.runtime.runner import Executor, Runner
from e2cam.runtime.threads import computed
from e2cam.tasks.grading.answers import extract_answer
from e2cam.tasks.task import Kind, Task, task_from_statement

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_log = logging.getLogger(__name__)
_warn_once = cache(_log.warning)


@dataclass(frozen=True)
class Step:
    number: int  # from 1; turns that were taken together share one
    agent: str  # "(decider)" for the decider
    round: int  # from 1
    read: tuple[str, ...]  # the agents whose messages it was sent
    answer: str | None
    reply: str
    tokens: int | None  # None where they are not known


@dataclass(frozen=True)
class Answer:
    answer: str | None  # as a grader would read it
    reply: str
    steps: Sequence[Step]  # each agent's turn, in the order of asking
    stopped: str  # why
    tokens: int | None
    money: float | None  # where every model that was asked has a price, and no call failed
    failed: Mapping[str, str] = field(default_factory=dict)  # agents that it did without, and why


def task_of(kinds: Sequence[Kind], question: str | Task) -> Task:
    """One that asks for the kind of answer that training did, unless it names its own."""
    text = question.strip() if isinstance(question, str) else question.statement
    if isinstance(question, Task) and (
        question.kind != "text" or question.answer or "text" in kinds
    ):
        return question
    if not kinds:
        _warn_once(
            "This explainer's labels are too old to say which kind of answer they asked for, "
            "so it asks for a short text. Label and train again, or give a task."
        )
    fit: list[Kind] = [kind for kind in kinds if kind != "choice"]
    if "choice" in kinds and "\n(A) " in text:
        fit = ["choice"]
    elif not fit or "text" in fit:
        fit = ["text"]
    if len(fit) > 1:
        raise E2camError(
            f"This explainer was trained on tasks of the kinds {' and '.join(fit)}, and the "
            "question does not say how to answer. Give a task from e2cam.read_tasks or "
            "e2cam.make_task."
        )
    own_id = question_digest(text) if isinstance(question, str) else question.id
    return replace(task_from_statement(fit[0], text), id=own_id)


async def live_answer(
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
        run = await talk.take_all(with_answers=True)
        stopped = "every turn of the pruned team was taken"
    if not (reply := run.answer):
        raise [*talk.failures.values()][-1]
    failed = {agent or "(decider)": str(error) for (agent, _), error in talk.failures.items()}
    for agent, why in failed.items():
        _log.warning("The team answered without %s. %s", agent, why)
    steps = _steps(talk.steps or run.levels, run.by_turn)
    money = None if failed else runner.money(run)  # a failed call may have been billed
    return Answer(extract_answer(task, reply), reply, steps, stopped, run.tokens, money, failed)


def replayed_answer(
    explainer: "TrainedExplainer", team: Team, label: Label, budget: Adaptive
) -> Answer:
    """From the calls of a label's first repetition."""
    threshold, policy = explainer.threshold(budget, team), explainer.policy(team, label.question)
    decisions, said = policy.replayed(Hindsight(label), threshold, budget.max_steps)
    last = decisions[-1]
    steps = _steps([d.step for d in decisions], said)
    assert last.answer
    final, tokens = said[last.answer], Run(team, tuple(said.values())).tokens
    return Answer(final.answer, final.reply.text, steps, last.reason, tokens, None)


def _steps(plan: Sequence[Mapping[Turn, Sequence[Turn]]], calls: Mapping[Turn, Call]) -> list[Step]:
    """A turn that is not in `calls` has failed, and nobody read it."""
    return [
        Step(
            number,
            call.agent or "(decider)",
            call.nth + 1,
            tuple(sender[0] for sender in heard if sender in calls),
            call.answer,
            call.reply.text,
            call.reply.tokens if call.reply.is_counted else None,
        )
        for number, together in enumerate(plan, start=1)
        for turn, heard in together.items()
        if (call := calls.get(turn))
    ]
