"""What a table's stages will cost."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from math import ceil, inf
from statistics import fmean
from typing import Any

from e2cam.llm.calls import Completion, Price, Request, Sampling
from e2cam.llm.store import CallStore
from e2cam.runtime.forecast import CallCounter, Speed
from e2cam.runtime.run import Case, RunSpec
from e2cam.runtime.threads import block_on

_SAMPLED_TASKS = 4
_COSTS = ("most_calls", "calls", "prompt_tokens", "reply_tokens")
# With no probe. The prompt's length stands only for calls that cannot be listed beforehand.
_ASSUMED = Speed([("", Completion("x" * 1200, "stop", 1000, 300))], 1 / 4, inf)


class _Remembering(CallCounter):
    def _placeholder(self, key: str, request: Request) -> Completion:
        assert self._store is not None
        return self._store.put(key, super()._placeholder(key, request))


def sample_runs(cases: Sequence[Case], *seed: str | int) -> list[RunSpec]:
    sample = cases[:: ceil(len(cases) / _SAMPLED_TASKS) or 1]
    return [RunSpec(team, task, seed) for task, team in sample]


class Plan:
    """Counts tokens on a few runs with placeholder replies.

    Work that several stages or tables share counts once, for the first that needs it.
    """

    def __init__(self) -> None:
        self.speed: Speed | None = None
        self._stages: dict[str, Counter[str]] = defaultdict(Counter)
        self._added, self._replies = set[Hashable](), CallStore(None)

    def expect(
        self, stage: str, work: Hashable, most: int, sample: Sequence[RunSpec], times: float
    ) -> None:
        """The work is `sample` so many times over, as far as its `most` calls allow."""
        if not most or work in self._added:
            return
        self._added.add(work)
        speed, tasks = self.speed or _ASSUMED, {run.task.id for run in sample}
        if sample:
            counter = _Remembering(store=self._replies, speed=speed, tasks=tasks)
            block_on(counter.add(sample, Sampling()))
            cost = counter.distinct - counter.stored, counter.prompt_tokens, counter.reply_tokens
        else:
            prompt = round(fmean(reply.prompt_tokens for _, reply in speed.replies))
            cost = 1, prompt, speed.typical_reply().completion_tokens
        times = min(times, most / max(1, cost[0]))
        costs = most, *(round(times * count) for count in cost)
        self._stages[stage].update(dict(zip(_COSTS, costs, strict=True)))

    def rows(self, price: Price | None) -> list[dict[str, Any]]:
        """One for each stage, and the total."""
        rows, total = [], sum(self._stages.values(), Counter[str]())
        for stage, cost in (self._stages | {"total": total}).items():
            tokens = cost["prompt_tokens"], cost["reply_tokens"]
            row: dict[str, Any] = {"stage": stage} | {key: cost[key] for key in _COSTS}
            row |= {"money": price.of(*tokens)} if price else {}
            rows.append(row | ({"hours": self.speed.seconds(*tokens) / 3600} if self.speed else {}))
        return rows
