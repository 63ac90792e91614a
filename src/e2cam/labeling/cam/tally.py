"""The distinct calls of one problem: their limit, and the replies that could not be used."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import Request

Call = tuple[str, Request]  # with the name of its back end


class Tally:
    """Stored calls count too, so a resumed job counts as an undisturbed one does."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._calls: set[Call] = set()
        self.cut_off: set[Call] = set()
        self.unparsable: set[Call] = set()

    def __len__(self) -> int:
        return len(self._calls)

    def spend(self, call: Call) -> None:
        if call not in self._calls and len(self._calls) == self._limit:
            raise CallFailedError(
                "over_budget",
                f"Asking again for unparsable replies used up this problem's {self._limit} calls.",
            )
        self._calls.add(call)


_current: ContextVar[Tally] = ContextVar("tally")


@contextmanager
def counting(limit: int | None) -> Iterator[Tally]:
    """Of all that is asked within it, also by the tasks that it starts."""
    token = _current.set(tally := Tally(limit))
    try:
        yield tally
    finally:
        _current.reset(token)


def current_tally() -> Tally:
    return _current.get(Tally(None))
