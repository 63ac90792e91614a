"""Keys and values of recent prompts, kept so that a shared beginning is computed once."""

from collections import OrderedDict

from e2cam.llm.engine.attention import KeyValues

Prompt = tuple[int, ...]


class PrefixCache:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._entries: OrderedDict[Prompt, KeyValues] = OrderedDict()  # least recently used first

    def longest(self, prompt: Prompt) -> tuple[int, KeyValues]:
        """How many of the prompt's first tokens are known, and the memory that holds them."""
        length, best = 0, None
        for known in reversed(self._entries):
            if known[: length + 1] == prompt[: length + 1]:
                length, best = _shared_length(known, prompt), known
        if best is None:
            return 0, {}
        self._entries.move_to_end(best)
        return length, self._entries[best]

    def add(self, prompt: Prompt, memory: KeyValues) -> None:
        """`memory` may still be empty, if the next pass fills it."""
        self._entries.setdefault(prompt, memory)

    def trim(self) -> None:
        total = sum(map(_size, self._entries.values()))
        while total > self._max_bytes:
            total -= _size(self._entries.popitem(last=False)[1])


def _shared_length(first: Prompt, second: Prompt) -> int:
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def _size(memory: KeyValues) -> int:
    return sum(keys.nbytes + values.nbytes for keys, values in memory.values())
