"""What a workflow returns."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from e2cam.labeling.labels import Failure

_ADVICE = {
    "unavailable": "The same command tries them again.",
    "empty": "The same command asks again; if the reply stays empty, change the seed.",
    "unparsable": "Raise llm.sampling.max_tokens, or shorten the fields with pipeline.max_chars.",
    "over_budget": "Raise max_calls, or leave it out.",
    "overflow": "Give the model a longer context, or lower llm.sampling.max_tokens.",
}


@dataclass(frozen=True)
class Result:
    """A job that ran to its end, though some of its tasks may have failed."""

    folder: Path | None = None
    calls: int = 0  # that it sent; in a dry run, the most that it would
    failures: Collection[Failure] = ()
    value: Any = None  # a summary of labels, the arms, a budget, or a training's monitored metric
    advice: str = ""  # on the failures

    @property
    def problem(self) -> str:
        counts = Counter(failure.kind for failure in self.failures)
        reasons = {failure.kind: failure.reason for failure in self.failures}
        lines = [
            f"{count} failed as {kind}: {reasons[kind]} {_ADVICE.get(kind, '')}".rstrip()
            for kind, count in counts.items()
        ]
        return "\n".join([*lines, self.advice]).strip() if lines else ""
