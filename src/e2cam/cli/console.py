"""What a command tells its user."""

import logging
from collections import Counter
from collections.abc import Collection

from rich.console import Console, RenderableType

from e2cam.errors import E2camError
from e2cam.labeling.labels import Failure

_ADVICE = {
    "unavailable": "The same command tries them again.",
    "empty": "The same command asks again; if the reply stays empty, change the seed.",
    "unparsable": "Raise llm.sampling.max_tokens, or shorten the fields with pipeline.max_chars.",
    "over_budget": "Raise max_calls, or leave it out.",
    "overflow": "Give the model a longer context, or lower llm.sampling.max_tokens.",
}


class TasksFailedError(E2camError):
    """The job ran to its end and wrote its results, but some tasks failed."""

    def __init__(self, failures: Collection[Failure] | str) -> None:
        if isinstance(failures, str):  # already worded
            super().__init__(failures)
            return
        counts = Counter(failure.kind for failure in failures)
        reasons = {failure.kind: failure.reason for failure in failures}
        super().__init__(
            "\n".join(
                f"{count} failed as {kind}: {reasons[kind]} {_ADVICE.get(kind, '')}".rstrip()
                for kind, count in counts.items()
            )
        )


def say(message: RenderableType) -> None:
    if isinstance(message, str):
        print(message, flush=True)
    else:
        console = Console()
        console.width = console.width if console.is_terminal else 160
        console.print(message)


def show_warnings() -> None:
    logger = logging.getLogger("e2cam")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("Warning: %(message)s"))
    logger.handlers, logger.propagate = [handler], False
