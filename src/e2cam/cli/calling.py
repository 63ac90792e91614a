"""What the commands that call an LLM share: their settings, the dry run and the run itself."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import closing
from typing import TypeVar

from e2cam.cli.backends import LlmSettings
from e2cam.cli.output import say
from e2cam.cli.progress import call_progress
from e2cam.cli.settings import CommandSettings, Count, Sandbox, UserPath
from e2cam.cli.sources import DatasetSettings, TopologySettings
from e2cam.llm.backend import Backend
from e2cam.llm.client import LLM, RetryPolicy, Usage
from e2cam.llm.store import FILE_NAME, CallStore
from e2cam.runtime.executor import Case, Run
from e2cam.runtime.forecast import CallCounter
from e2cam.runtime.runner import Runner
from e2cam.tasks.benchmarks import Split
from e2cam.tasks.grading import Grader

_Result = TypeVar("_Result")


class CallingSettings(CommandSettings):
    llm: LlmSettings
    dataset: DatasetSettings
    topology: TopologySettings
    seed: int
    cache_dir: UserPath
    limit: Count | None
    dry_run: bool
    sandbox: Sandbox


class Caller:
    """Construction loads and checks the tasks, the teams and the sandbox, and sends nothing."""

    def __init__(self, settings: CallingSettings, usual_split: Split) -> None:
        self._settings = settings
        tasks = settings.dataset.load(usual_split)[: settings.limit]
        self.cases: Sequence[Case] = settings.topology.cases(tasks)
        self.sampling = settings.llm.sampling.resolve()
        self.backend: Backend = settings.llm.backend(tasks, log_dir=settings.cache_dir)
        self._grader = Grader(settings.sandbox)
        self._grader.check(tasks)

    def forecast(self, runs: Iterable[Run]) -> None:
        folder = self._settings.cache_dir
        with closing(CallStore(folder if (folder / FILE_NAME).exists() else None)) as store:
            counter = CallCounter(self.backend.identity, store)
            asyncio.run(counter.add(runs, self.sampling))
        forecast = counter.forecast
        say(f"At most {forecast.to_send:,} calls to send; {forecast.stored:,} more are stored.")

    def run(
        self, title: str, runs: Iterable[Run], work: Callable[[Runner], Awaitable[_Result]]
    ) -> tuple[_Result, Usage]:
        """Do `work` under a progress bar. The back end is closed on every exit."""
        total = sum(run.calls for run in runs)

        async def main(llm: LLM) -> _Result:
            task = asyncio.current_task()
            assert task is not None
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
            async with llm, call_progress(title, llm.usage, total):
                return await work(Runner(llm, self.sampling, self._grader))

        with closing(CallStore(self._settings.cache_dir)) as store:
            llm = LLM(self.backend, store, RetryPolicy(self._settings.llm.attempts))
            try:
                result = asyncio.run(main(llm))
            except asyncio.CancelledError:
                raise KeyboardInterrupt from None
        usage = llm.usage
        say(
            f"Sent {usage.sent:,} calls to {llm.identity}, for {usage.prompt_tokens:,} prompt and "
            f"{usage.completion_tokens:,} reply tokens. The store answered {usage.hits:,}."
        )
        return result, usage
