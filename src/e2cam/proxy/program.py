"""A program as a topology: some whole runs give its team, and any part of that is a mask."""

import asyncio
import shlex
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import KW_ONLY, replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field, PlainSerializer, PlainValidator

from e2cam.designers.topology import Topology
from e2cam.errors import E2camError
from e2cam.graph.function import AnyFunction, Function, versioned
from e2cam.graph.outline import Outline
from e2cam.graph.team import Team
from e2cam.hashing import digest
from e2cam.llm.backend import CallFailedError
from e2cam.proxy.cast import Sighting, team_seen
from e2cam.proxy.launch import ProgramError, run_command, run_function
from e2cam.proxy.transcript import Gate, as_calls, keeping
from e2cam.runtime.concurrency import for_each
from e2cam.runtime.executor import Case
from e2cam.runtime.functions import check_function
from e2cam.runtime.run import Run, RunSpec
from e2cam.runtime.runner import Runner
from e2cam.settings import Count, checked
from e2cam.tasks.task import Task

if TYPE_CHECKING:
    from e2cam.proxy.attempt import Attempt

_FIRST_TRIES = 3  # one at a time, since a program that ignores our endpoint may be paying another
_NO_CALL = (
    "never called e2cam. Let its client read OPENAI_BASE_URL or, for a function, give the client "
    "the URL in its second argument."
)


def _command(value: Any) -> str | Function:
    if isinstance(value, str) and value.strip():
        return value
    if not (callable(value) or isinstance(value, Function)):
        raise ValueError("give a shell command, or a function of the question and a URL")
    check_function(function := versioned(value), "question", "url")
    return function


@checked
class Program(Topology):
    """A command that reads the question and prints the answer, or `function(question, url)`."""

    name = "program"

    command: Annotated[str | AnyFunction, PlainValidator(_command), PlainSerializer(str)]
    _: KW_ONLY
    survey: Count = 20  # tasks on which its agents and messages are found
    call_limit: Count = 100  # in one run; with more, it counts as looping
    # Seconds that it may take between calls; with more, it counts as hanging.
    timeout: Annotated[float, Field(gt=0, exclude=True)] = 120.0
    concurrency: Annotated[Count, Field(exclude=True)] = 8  # runs at once
    _team: ClassVar[Team | None] = None  # once it is known

    def seen_as(self, team: Team) -> "Program":
        """With this team, which may have been seen in an older version of it."""
        assert team.program
        run = partial(self._run, team, asyncio.Semaphore(self.concurrency))
        known = copy(self)
        vars(known)["_team"] = replace(team, program=replace(team.program, run=run))
        return known

    def cases(self, tasks: list[Task]) -> list[Case]:
        if self._team is None:
            raise E2camError("This command runs no program. Give labels= in place of topology=.")
        return [(task, self._team) for task in tasks]

    @property
    def version(self) -> str:
        """A command's follows the files that it names, but not those that they import."""
        if not isinstance(self.command, str):
            return str(self.command)
        contents = []
        with suppress(ValueError):  # the shell will say what is wrong with it
            for word in shlex.split(self.command):
                with suppress(OSError):
                    is_file = Path(word).is_file()
                    contents += [sha256(Path(word).read_bytes()).hexdigest()] if is_file else []
        return f"command@{digest(self.command, contents)[:12]}"

    async def surveyed(self, tasks: Sequence[Task], seed: int, runner: Runner) -> Team:
        """With the seeds of labelling's first repetition, which so reuses these calls."""
        await runner.llm.endpoint(starts=False)  # refuses a back end that has none
        runs: dict[Task, tuple[Sequence[Sighting], str]] = {}
        waiting, faults = list(tasks[: self.survey]), list[str]()

        async def watch(task: Task) -> None:
            attempt = self._attempt(task, ("label", seed, 0), runner)
            try:
                answer = await attempt.answer(self._launch)
                if not attempt.sightings:
                    raise ProgramError(_NO_CALL)
                runs[task] = attempt.sightings, answer
            except ProgramError as error:
                faults.append(f"The program {error}")
            except CallFailedError as error:
                faults.append(str(error))

        while not runs:
            if len(faults) == _FIRST_TRIES or not waiting:
                raise E2camError(faults[0])
            await watch(waiting.pop(0))
        await for_each(waiting, watch, self.concurrency)
        team, frames = team_seen([runs[task] for task in tasks if task in runs])
        calls = max(len(sightings) for sightings, _ in runs.values())
        return replace(team, program=Outline(self.version, calls, tuple(frames)))

    async def _run(
        self,
        whole: Team,
        places: asyncio.Semaphore,
        spec: RunSpec,
        runner: Runner,
        gate: Gate | None = None,
    ) -> Run:
        await runner.llm.endpoint(starts=False)
        whole, gate = whole.pinning(spec.team.keep), gate or keeping(spec.team)
        attempt = self._attempt(spec.task, spec.stream, runner, whole, gate)
        try:
            async with places:
                answer = await attempt.answer(self._launch)
        except ProgramError as error:
            if attempt.stopped_waiting or not attempt.is_pruned:
                raise CallFailedError("crashed", f"The program {error}") from None
            answer = ""  # so what was removed counts as needed
        return Run(spec.team, tuple(as_calls(attempt.transcript.exchanges).values()), answer)

    def _attempt(self, *arguments: Any) -> "Attempt":
        from e2cam.proxy.attempt import Attempt  # aiohttp is slow to import

        return Attempt(self.timeout, self.call_limit, *arguments)

    def _launch(self, question: str, url: str) -> Awaitable[str]:
        if isinstance(self.command, str):
            return run_command(self.command, question, url)
        call = versioned(self.command).call
        assert call
        return run_function(call, question, url)
