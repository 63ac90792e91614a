"""One back end, call store and grader for all the stages of a command, so vLLM starts once."""

import asyncio
import signal
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from types import TracebackType
from typing import Self, TypeVar

from e2cam.cli.backends import LlmSettings
from e2cam.cli.datasets import Command
from e2cam.cli.output import say
from e2cam.cli.progress import call_progress
from e2cam.cli.settings import CommandSettings, Count, Sandbox, UserPath
from e2cam.llm.calls import Sampling
from e2cam.llm.client import LLM, RetryPolicy, Usage
from e2cam.llm.store import FILE_NAME, CallStore
from e2cam.runtime.executor import Run
from e2cam.runtime.forecast import CallCounter
from e2cam.runtime.runner import Runner
from e2cam.tasks.grading import Grader
from e2cam.tasks.task import Task

_Result = TypeVar("_Result")


class SessionSettings(CommandSettings):
    llm: LlmSettings
    cache_dir: UserPath
    limit: Count | None
    dry_run: bool
    sandbox: Sandbox
    codereval_command: Command | None = None


class Session:
    """Construction checks the tasks and the sandbox. Leaving `with` closes the back end.

    In a dry run, stages call `forecast` or `expect` in place of `run`.
    """

    def __init__(self, settings: SessionSettings, tasks: Sequence[Task]) -> None:
        self._settings = settings
        self.cache_dir, self.dry_run = settings.cache_dir, settings.dry_run
        self._backend = settings.llm.backend(tasks, log_dir=settings.cache_dir)
        self.identity = self._backend.identity
        self._grader = Grader(settings.sandbox, command=settings.codereval_command)
        self._grader.check(tasks)
        self._cleanup, self._loop = ExitStack(), asyncio.Runner()
        self._llm: LLM | None = None
        self._to_send, self._stored = Counter[str](), 0
        self._expected: set[object] = set()

    def __enter__(self) -> Self:
        self._cleanup.enter_context(_on_sigterm(signal.default_int_handler))
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with self._cleanup, closing(self._loop):
            if self._llm:
                self._loop.run(self._llm.__aexit__(kind, error, traceback))
        if error is None:
            say(self._forecast_text() if self.dry_run else self._usage_text())

    @property
    def usage(self) -> Usage:
        return self._llm.usage if self._llm else Usage()

    def run(
        self,
        title: str,
        requests: int,
        work: Callable[[Runner], Awaitable[_Result]],
        sampling: Sampling,
    ) -> _Result:
        """Do `work` under a progress bar that expects so many requests."""
        assert not self.dry_run
        if self._llm is None:
            store = self._cleanup.enter_context(closing(CallStore(self.cache_dir)))
            self._llm = LLM(self._backend, store, RetryPolicy(self._settings.llm.attempts))
        llm = self._llm

        async def main() -> _Result:
            task, loop = asyncio.current_task(), asyncio.get_running_loop()
            assert task is not None
            with _on_sigterm(lambda *_: loop.call_soon_threadsafe(task.cancel)):
                async with call_progress(title, llm.usage, requests):
                    return await work(Runner(llm, sampling, self._grader))

        try:
            return self._loop.run(main())
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None

    def forecast(self, stage: str, runs: Iterable[Run], sampling: Sampling) -> None:
        """Count the calls of these runs that the store lacks."""
        folder = self.cache_dir if (self.cache_dir / FILE_NAME).exists() else None
        with closing(CallStore(folder)) as store:
            counter = CallCounter(self.identity, store)
            asyncio.run(counter.add(runs, sampling))
        self._to_send[stage] += counter.forecast.to_send
        self._stored += counter.forecast.stored

    def expect(self, stage: str, most_calls: int, once_for: object = None) -> None:
        """Count calls that cannot be listed yet, because an earlier stage has not run."""
        if once_for is None or once_for not in self._expected:
            self._expected.add(once_for)
            self._to_send[stage] += most_calls

    def _forecast_text(self) -> str:
        text = f"At most {self._to_send.total():,} calls to send; {self._stored:,} more are stored."
        parts = [f"{calls:,} to {stage}" for stage, calls in self._to_send.items()]
        return f"{text} By stage: {', '.join(parts)}." if len(parts) > 1 else text

    def _usage_text(self) -> str:
        usage = self.usage
        return (
            f"Sent {usage.sent:,} calls to {self.identity}, for {usage.prompt_tokens:,} prompt and "
            f"{usage.completion_tokens:,} reply tokens. The store answered {usage.hits:,}."
        )


@contextmanager
def _on_sigterm(handler: Callable[..., object]) -> Iterator[None]:
    previous = signal.signal(signal.SIGTERM, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
