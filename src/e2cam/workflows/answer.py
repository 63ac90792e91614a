"""Answering one question with as much of a team as the explainer asks for.

Requests that overlap share one session, and so its bound on calls and its connections.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from typing import TYPE_CHECKING

from e2cam.errors import E2camError
from e2cam.explainer.hindsight import Hindsight
from e2cam.explainer.scope import rates_of
from e2cam.graph.budget import Adaptive, AnyBudget, Cut
from e2cam.graph.team import Team
from e2cam.hashing import question_digest
from e2cam.io.limits import is_serving
from e2cam.labeling.labels import Label
from e2cam.llm.backend import Backend, CallFailedError, Model
from e2cam.llm.calls import Completion, Request
from e2cam.llm.client import LLM
from e2cam.llm.slots import call_rank
from e2cam.pruners.adaptive import follow
from e2cam.report.steps import Answer, steps_of
from e2cam.runtime.concurrency import rare_collections
from e2cam.runtime.functions import FunctionBackend, FunctionRequest
from e2cam.runtime.run import Run, RunSpec
from e2cam.runtime.runner import Executor, Runner
from e2cam.runtime.threads import computed, run_on, serving_loop
from e2cam.settings import StrPath, validated
from e2cam.tasks.grading.answers import extract_answer
from e2cam.tasks.task import Kind, Task, task_from_statement
from e2cam.workflows.session import CACHE_DIR, Session, SessionSettings

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_pools: list["_Pool"] = []  # only the serving loop touches them
_while_serving = ExitStack()
_arrivals = count()
_log = logging.getLogger(__name__)
_warn_once = cache(_log.warning)
_KNOW_THEIR_TASKS = ("simulated", "recorded")  # so each question needs a back end of its own
# With torch loaded, a full collection stops every thread for half a second. Python's default is 10.
_COLLECTIONS_PER_FULL_ONE = 1000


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


async def answer(
    explainer: "TrainedExplainer",
    team: Team,
    task: Task,
    budget: AnyBudget,
    llm: Model | None,
    cache_dir: StrPath | None,  # None: no call is stored
    seed: int = 0,
    max_steps: int | None = None,
) -> Answer:
    """From any loop, which runs nothing of it but the team's own async functions."""
    caller = asyncio.get_running_loop()

    async def request() -> Answer:
        is_serving.set(True)
        async with _pooled(llm, cache_dir, [task]) as pool:
            (session := pool.session).check_teams([team])
            cut = explainer.checked(budget, session.use([team], max_steps))
            # A model's calls go to the pool. A function's are the request's own, and end with it.
            async with LLM(_CallersFunctions(pool, caller), session.store) as functions:
                functions.usage = session.usage
                runner = replace(pool.runner, functions=functions)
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


@dataclass(eq=False)
class _Pool:
    key: object
    session: Session
    runner: Runner
    threads: ThreadPoolExecutor  # for plain functions
    requests: int = 0


async def complete(llm: Model | None, request: Request) -> Completion:
    """One call that is not stored, from any loop."""

    async def call() -> Completion:
        async with _pooled(llm, None, []) as pool:
            return await pool.runner.llm.complete(request)

    return await run_on(serving_loop(), call())


@asynccontextmanager
async def _pooled(
    llm: Model | None, cache_dir: StrPath | None, tasks: Sequence[Task]
) -> AsyncIterator[_Pool]:
    """The oldest request's work goes first, and the last to leave a session closes it."""
    rank = next(_arrivals)
    call_rank.set(lambda: rank)
    loop = asyncio.get_running_loop()  # a forked process must leave its parent's pools alone
    settings = validated(SessionSettings, {"llm": llm, "cache_dir": cache_dir or CACHE_DIR})
    stores_calls = cache_dir is not None
    key = loop, settings, stores_calls, settings.llm.name in _KNOW_THEIR_TASKS and tasks
    pool = next((p for p in _pools if p.key == key and not p.runner.llm.has_stopped), None)
    if pool is None:
        session = Session(settings, tasks, serves=True, stores_calls=stores_calls)
        runner = session.runner(session.sampling)
        runner.llm.serves = True
        threads = ThreadPoolExecutor(runner.llm.concurrency, "functions")
        if not _pools:
            _while_serving.enter_context(rare_collections(2, _COLLECTIONS_PER_FULL_ONE))
        _pools.append(pool := _Pool(key, session, runner, threads))
    pool.requests += 1
    try:
        yield pool
    finally:
        pool.requests -= 1
        if not pool.requests:
            _pools.remove(pool)
            if not _pools:
                _while_serving.close()
            pool.threads.shutdown(wait=False)
            await asyncio.shield(pool.session.abort())


class _CallersFunctions(Backend):
    """An async function may hold clients and locks that belong to the caller's loop."""

    identity = FunctionBackend.identity

    def __init__(self, pool: _Pool, caller: asyncio.AbstractEventLoop) -> None:
        self.concurrency = pool.runner.llm.concurrency
        self._threads, self._caller = pool.threads, caller

    async def complete(self, request: Request) -> Completion:
        assert isinstance(request, FunctionRequest)
        return await run_on(self._caller, request.answer(self._threads))
