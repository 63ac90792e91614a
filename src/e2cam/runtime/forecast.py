"""Counts a job's calls without sending any, by running it on placeholder replies."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

from e2cam.llm.calls import Completion, Request, Sampling
from e2cam.llm.probe import Speed
from e2cam.llm.store import CallStore, call_key
from e2cam.runtime.executor import Executor
from e2cam.runtime.functions import FunctionBackend, FunctionRequest
from e2cam.runtime.run import RunSpec
from e2cam.runtime.runner import Runner


class CallCounter:
    """Stands in for the LLM. It answers from the store, or with a text unique to the call.

    So `distinct` is a bound: where two real replies happen to be equal, later calls merge. Give a
    task's runs together. Tasks share no calls, so it remembers only the current one's.
    """

    def __init__(
        self,
        identity_of: Callable[[Request], str] = lambda request: request.model or "",
        store: CallStore | None = None,
        speed: Speed | None = None,  # with it, the tokens of the calls to send are counted too
        tasks: Collection[str] = (),  # those whose replies in the probe stand for ours
    ) -> None:
        self._identity_of, self._store, self._speed = identity_of, store, speed
        self._typical = speed.typical_reply(tasks) if speed else Completion("", "stop", 0, 0)
        self._task = ""
        self._replies: dict[str, Completion] = {}
        self.stored = self.distinct = self.prompt_tokens = self.reply_tokens = 0

    def runner(self, sampling: Sampling, model: str = "") -> Runner:
        """Good only for taking turns. With no grader, all code fails, which counts the worst."""
        return Runner(self, sampling, None, model=model)  # type: ignore[arg-type]

    async def add(
        self, runs: Iterable[RunSpec], sampling: Sampling, others: Mapping[str, Runner] = {}
    ) -> None:
        runner = replace(self.runner(sampling), others=others)
        for run in runs:
            if run.task.id != self._task:
                self._task, self._replies = run.task.id, {}
            await Executor(run, runner.speak).take_all()

    async def complete(self, request: Request) -> Completion:
        is_function = isinstance(request, FunctionRequest)
        identity = FunctionBackend.identity if is_function else self._identity_of(request)
        if (key := call_key(identity, request)) not in self._replies:
            stored = None if self._store is None else self._store.get(key)
            self._replies[key] = stored or self._placeholder(key, request)
            self.stored += stored is not None
            self.distinct += 1
        return self._replies[key]

    def _placeholder(self, key: str, request: Request) -> Completion:
        if self._speed is None or isinstance(request, FunctionRequest):
            return Completion(f"Reply {key}", "stop", 0, 0)
        self.prompt_tokens += self._speed.prompt_tokens(request)
        self.reply_tokens += self._typical.completion_tokens
        return replace(self._typical, text=key[:12].ljust(len(self._typical.text), "x"))
