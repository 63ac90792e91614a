"""Answering one question with as much of a team as the explainer asks for."""

from typing import TYPE_CHECKING

from e2cam.errors import E2camError
from e2cam.graph.budget import Adaptive, Cut
from e2cam.graph.team import Team
from e2cam.labeling.calls import Said
from e2cam.labeling.labels import Label
from e2cam.llm.backend import CallFailedError
from e2cam.pruners.adaptive import AdaptiveStrategy
from e2cam.report.steps import Answer, steps_of
from e2cam.runtime.executor import Run, in_steps
from e2cam.runtime.runner import Runner
from e2cam.tasks.grading.answers import extract_answer
from e2cam.tasks.task import Task
from e2cam.workflows.session import Session, SessionSettings

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer


def answer(
    explainer: "TrainedExplainer",
    team: Team,
    task: Task,
    budget: Cut,
    settings: SessionSettings,
    seed: int,
    stores_calls: bool = True,
) -> Answer:
    """With the seeds of an evaluation's first repeat, so that the two share their calls."""
    stream = ("evaluate", seed, 0)
    if isinstance(budget, Adaptive):
        explainer.threshold(budget)  # both before the loop is held up, or a call is paid for
        explainer.policy(team, task.statement)
    else:
        (team,) = explainer.prune([team], [task.statement], budget)

    async def work(runner: Runner) -> Answer:
        run, stopped = Run(team, task, stream), "every turn of the pruned team was taken"
        if isinstance(budget, Adaptive):
            _, trace, decisions = await AdaptiveStrategy(explainer, budget).explained(run, runner)
            plan, stopped = [decision.step for decision in decisions], decisions[-1].reason
        else:
            trace, plan = await runner.trace(run), in_steps(team)
        said = {t: Said.of(r, extract_answer(task, r.text)) for t, r in trace.turns.items()}
        steps = steps_of(plan, said, {turn: reply.text for turn, reply in trace.turns.items()})
        money = runner.money(trace, team)
        return Answer(
            extract_answer(task, trace.answer), trace.answer, steps, stopped, trace.tokens, money
        )

    with Session(settings, [task], serves=True, stores_calls=stores_calls) as session:
        session.check([(task, team)])
        try:
            return session.run(None, 0, work, session.sampling)
        except CallFailedError as error:
            raise E2camError(f"The team gave no answer. {error}") from error


def replayed_answer(
    explainer: "TrainedExplainer", team: Team, label: Label, budget: Adaptive
) -> Answer:
    """From the calls of a label's first repetition, which keep only the end of each reply."""
    from e2cam.explainer.adaptive.policy import replayed
    from e2cam.explainer.adaptive.replay import Replay

    threshold, policy = explainer.threshold(budget), explainer.policy(team, label.question)
    decisions, taken = replayed(policy, Replay(team, label.calls[0]), threshold, budget.max_steps)
    said, last = {turn: call.said for turn, (_, call) in taken.items()}, decisions[-1]
    steps = steps_of([d.step for d in decisions], said, {t: s.ending for t, s in said.items()})
    assert last.answer
    final, tokens = said[last.answer], sum(step.tokens for step in steps)
    return Answer(final.answer, final.ending, steps, last.reason, tokens, None)
