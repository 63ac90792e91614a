"""One back end, call store and grader for all the stages of a job, so vLLM starts once."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, ExitStack, closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from e2cam.errors import E2camError
from e2cam.explainer.scope import Use
from e2cam.graph.function import Function, versioned
from e2cam.graph.team import Team
from e2cam.io.console import Warnings, say
from e2cam.io.locks import exclusive
from e2cam.io.signals import on_sigterm
from e2cam.labeling.cam.pipeline import Pipeline
from e2cam.llm.backend import CallCap
from e2cam.llm.calls import Sampling
from e2cam.llm.client import LLM, RetryPolicy, Usage
from e2cam.llm.origins import Witness
from e2cam.llm.store import FILE_NAME, CallStore
from e2cam.plugins import TARGET, target_of
from e2cam.runtime.forecast import CallCounter
from e2cam.runtime.functions import FunctionBackend
from e2cam.runtime.judging import JudgedGrader
from e2cam.runtime.models import AnyModel, Backends, key_of
from e2cam.runtime.progress import call_progress, usage_text
from e2cam.runtime.run import Case, RunSpec
from e2cam.runtime.runner import DEFAULT_BACKEND, Runner
from e2cam.runtime.threads import Loop, block_on, current_host
from e2cam.settings import Count, UserPath, Whole
from e2cam.sharding.shard import Shard, copy_calls
from e2cam.tasks.datasets.sources import Command
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.sandbox.sandbox import Isolation
from e2cam.tasks.task import Task
from e2cam.workflows.command import CommandSettings

CACHE_DIR = Path("runs", "calls")
_Result = TypeVar("_Result")
_Lock = AbstractContextManager[object]


def _function(value: Any) -> Function | None:
    """A command gives its dotted name."""
    is_name = isinstance(value, str) and "." in value
    return None if value is None else versioned(target_of({TARGET: value}) if is_name else value)


_OwnFunction = Annotated[
    Function | None, PlainValidator(_function), PlainSerializer(str, when_used="unless-none")
]


class SessionSettings(CommandSettings):
    llm: AnyModel
    # More models, which agents and stages name, as in +llm@backends.large=server.
    backends: dict[str, AnyModel] = Field(default_factory=dict)
    cache_dir: UserPath = CACHE_DIR  # the call store
    limit: Count | None = None  # use only the first N tasks
    dry_run: bool = False  # count the calls and send none
    sandbox: Isolation = "bubblewrap"  # or process, which does not isolate model-written code
    codereval_command: Command | None = None  # where there is no dataset.command
    grader: _OwnFunction = None  # your own, as in my_module.is_right
    same_answer: _OwnFunction = None  # your own, which compares two answers

    @property
    def sampling(self) -> Sampling:
        return self.llm.sampling_beside()

    @property
    def own_shard(self) -> Shard | None:
        return None

    def own_tasks(self, tasks: Sequence[Task]) -> Sequence[Task]:
        """Of the whole job's tasks, those that this process runs."""
        shard = self.own_shard
        return [tasks[i] for i in shard.places(task.id for task in tasks)] if shard else tasks

    def own_cases(self, cases: Sequence[Case]) -> Sequence[Case]:
        shard = self.own_shard
        return [cases[i] for i in shard.places(task.id for task, _ in cases)] if shard else cases


class Sharded(SessionSettings):
    shards: Count = 1  # split the tasks into this many shards
    shard: Whole | None = None  # the one to run, from 0; or all, as in -m 'shard=range(8)'

    @property
    def own_shard(self) -> Shard | None:
        return None if self.shard is None else Shard(self.shard, self.shards)

    @model_validator(mode="after")
    def _check_shard(self) -> Self:
        count = self.shards
        if self.shard is None and count > 1:
            raise E2camError(
                f"shards={count} needs shard=K, from 0 to {count - 1}. To run them all, add: "
                f"-m 'shard=range({count})'"
            )
        if self.shard is not None and self.shard >= count:
            raise E2camError(
                f"There is no shard={self.shard} of shards={count}. They are numbered from 0."
            )
        return self


class Session(Backends):
    """Construction checks the tasks and the sandbox. Leaving `with` closes the back end.

    In a dry run, stages call `forecast` or `expect` in place of `run`.
    """

    def __init__(
        self,
        settings: SessionSettings,
        tasks: Sequence[Task],
        max_calls: int | None = None,
        serves: bool = False,  # it only answers, and grades nothing
        stores_calls: bool = True,
    ) -> None:
        self.settings, self.cache_dir, self.dry_run = settings, settings.cache_dir, settings.dry_run
        self.shard, self.calls_dir = settings.own_shard, settings.cache_dir
        log_dir = self.cache_dir / self.shard.name if self.shard else self.cache_dir
        super().__init__(settings.llm, settings.backends, tasks, log_dir)
        # What results depend on that the settings only point to. Stages add to it.
        self.inputs: dict[str, Any] = {
            key_of(name): {
                "model": backend.identity,
                "sampling": vars(self.sampling_of(name, self.sampling)),
            }
            for name, backend in self._backends.items()
        }
        self.usage = Usage()
        self.on_use: Callable[[str], None] | None = None  # gets the key of each call
        judges = {"grader": settings.grader, "same_answer": settings.same_answer}
        self.judges = {key: str(function) for key, function in judges.items() if function}
        kind = (
            partial(JudgedGrader, settings.grader, settings.same_answer) if self.judges else Grader
        )
        tester = getattr(getattr(settings, "dataset", None), "command", None)  # CoderEval's
        self.grader: Grader = kind(settings.sandbox, command=settings.codereval_command or tester)
        self.grader.check(() if serves else tasks)
        self.cap, self._stores_calls = CallCap(max_calls), stores_calls
        self._witnesses = {
            name: Witness(backend, key_of(name), model.same_model, self.cache_dir, self.dry_run)
            for name, model in self._options.items()
            if stores_calls and (backend := self._backends[name]).has_origins
        }
        if not self.shard:
            self.answer_for(self.cache_dir)
        self._cleanup, self._loop, self._host = ExitStack(), Loop(), current_host.get()
        self._clients, self._llms = AsyncExitStack(), dict[str, LLM]()
        self._to_send, self._stored = Counter[str](), 0
        self._expected: set[object] = set()
        self.caveats = Warnings()  # faults of one stage that bear on the results of later ones

    def __enter__(self) -> Self:
        for witness in self._witnesses.values():  # a resumed stage may ask for no call at all
            block_on(witness.check(None))
        self._cleanup.enter_context(on_sigterm())  # on a launcher's worker too
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: Any) -> None:
        with self._cleanup, closing(self._loop):
            if self._llms:
                closed = self._clients.__aexit__(kind, *error)
                self._host.run(closed, is_cleanup=True) if self._host else self._loop.run(closed)
        if kind is None:
            say(self._calls_text())

    async def abort(self) -> None:
        """Close one that async code opened with `runner`, and wait for no call in flight."""
        await self._clients.__aexit__(asyncio.CancelledError, asyncio.CancelledError(), None)
        say(self._calls_text())

    @property
    def calls(self) -> int:
        """Those sent or, in a dry run, the most that would be."""
        return self._to_send.total() if self.dry_run else self.usage.sent

    @property
    def notes(self) -> list[str]:
        """What was adapted for a server, or is amiss in its replies."""
        sources: list[LLM | Witness] = [*self._witnesses.values(), *self._llms.values()]
        return [note for source in sources for note in source.notes]

    def check(self, cases: Iterable[Case]) -> None:
        """Now, since a decider is first called when its run has been paid for."""
        models = self.check_teams({id(team): team for _, team in cases}.values())
        if witness := self._witnesses.get(DEFAULT_BACKEND):
            for model in sorted(models):
                block_on(witness.check(model))

    def answer_for(self, folder: Path) -> None:
        """Refuse a folder of another model's results, and have it remember ours."""
        for witness in self._witnesses.values():
            witness.answer_for(folder)

    def work_in(self, folder: Path) -> Path:
        """The job's folder, or for a shard its own one in it, which also gets its calls."""
        if not self.shard:
            return folder
        self.calls_dir = folder / self.shard.name
        self.answer_for(self.calls_dir)
        return self.calls_dir

    def locked(self, folder: Path, lock: Callable[[Path], _Lock] = exclusive) -> _Lock:
        """A dry run leaves no trace, so it takes no lock."""
        return nullcontext() if self.dry_run else lock(folder)

    def use(self, teams: Sequence[Team], max_steps: int | None = None) -> Use:
        return Use(teams, max_steps, self.prices, self.team_llm, self.sampling)

    def llm_of(self, pipeline: Pipeline) -> str:
        return self.describe(stage.backend for stage in pipeline.stages)

    def run(
        self,
        title: str | None,
        requests: int,
        work: Callable[[Runner], Awaitable[_Result]],
        sampling: Sampling | None = None,  # in place of the session's own
        done: Callable[[], int] | None = None,
    ) -> _Result:
        """Do `work` under a progress bar that expects so many requests, or so many `done`."""
        assert not self.dry_run

        async def watched() -> _Result:
            runner = self.runner(sampling or self.sampling)
            async with call_progress(title, self.usage, requests, done) if title else nullcontext():
                return await work(runner)

        if self._host:
            return self._host.run(watched())

        async def main() -> _Result:
            task, loop = asyncio.current_task(), asyncio.get_running_loop()
            assert task is not None
            with on_sigterm(lambda *_: loop.call_soon_threadsafe(task.cancel)):
                return await watched()

        try:
            return self._loop.run(main())
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None

    def forecast(self, stage: str, runs: Iterable[RunSpec], sampling: Sampling) -> None:
        """Count the calls of these runs that the store lacks."""
        stores = (f for f in (self.calls_dir, self.cache_dir) if (f / FILE_NAME).exists())
        with closing(CallStore(next(stores, None))) as store:
            counters = {n: CallCounter(b.identity_of, store) for n, b in self._backends.items()}
            others = {
                name: counters[name].runner(self.sampling_of(name, sampling), backend.model)
                for name, backend in self._backends.items()
                if name != DEFAULT_BACKEND
            }
            block_on(counters[DEFAULT_BACKEND].add(runs, sampling, others))
        for counter in counters.values():
            self._to_send[stage] += counter.distinct - counter.stored
            self._stored += counter.stored

    def expect(self, stage: str, most_calls: int, once_for: object = None) -> None:
        """Count calls that cannot be listed yet, because an earlier stage has not run."""
        if once_for is None or once_for not in self._expected:
            self._expected.add(once_for)
            self._to_send[stage] += most_calls

    def runner(self, sampling: Sampling) -> Runner:
        if not self._llms:
            self._open()
        runners = {
            name: Runner(llm, self.sampling_of(name, sampling), self.grader, model=llm.model)
            for name, llm in self._llms.items()
        }
        main = runners.pop(DEFAULT_BACKEND)
        return replace(main, others=runners, functions=self._functions, prices=self.prices)

    def _open(self) -> None:
        store = self.store = CallStore(self.calls_dir, self.on_use) if self._stores_calls else None
        if store:
            self._clients.callback(store.close)
        if store and self.shard:
            copy_calls(self.cache_dir, store)  # what earlier jobs paid for
        width = self._backends[DEFAULT_BACKEND].concurrency
        functions, verdicts = (LLM(FunctionBackend(width), store, cap=self.cap) for _ in range(2))
        self._functions, functions.usage = functions, self.usage
        if isinstance(self.grader, JudgedGrader):
            self.grader.verdicts = verdicts  # no part of a team's cost
        for name, backend in self._backends.items():
            retry = RetryPolicy(self._options[name].attempts)
            self._llms[name] = LLM(backend, store, retry, self.cap)
            self._llms[name].usage, self._llms[name].witness = self.usage, self._witnesses.get(name)
        for client in (functions, verdicts, *self._llms.values()):
            self._clients.push_async_exit(client)

    def _calls_text(self) -> str:
        if not self.dry_run:
            return usage_text(self.usage, self.describe(self._backends))
        text = f"At most {self._to_send.total():,} calls to send; {self._stored:,} more are stored."
        parts = [f"{calls:,} to {stage}" for stage, calls in self._to_send.items()]
        return f"{text} By stage: {', '.join(parts)}." if len(parts) > 1 else text
