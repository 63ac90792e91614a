"""Choosing a sequence's next token. Under a JSON Schema, those that would leave it are out."""

from collections.abc import Iterable
from random import Random
from typing import Any

import torch
from llguidance import LLMatcher, LLTokenizer
from llguidance.hf import from_tokenizer
from torch import Tensor

from e2cam.errors import E2camError
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import Sampling

_GREEDY_BELOW = 1e-5


def sample(logits: Tensor, sampling: Sampling, random: Random) -> int:
    """Apply temperature, min-p, top-k and top-p, in vLLM's order, and draw once from `random`."""
    if sampling.temperature < _GREEDY_BELOW:
        return int(logits.argmax())
    count = sampling.top_k if 0 < sampling.top_k < len(logits) else len(logits)
    best, tokens = logits.topk(count)
    weights = ((best.double() - best[0]) / sampling.temperature).exp()  # the likeliest has 1
    totals = weights[weights >= sampling.min_p].cumsum(0)
    last = int(torch.searchsorted(totals, sampling.top_p * totals[-1]))
    return int(tokens[torch.searchsorted(totals, random.random() * totals[last])])


class Constraint:
    """One reply's place in its grammar. It binds from the start, or else once `after` is drawn."""

    def __init__(self, schema: str, vocabulary: LLTokenizer, after: int | None) -> None:
        try:
            # Given free white space, a small model can spend its whole reply on it.
            compact: Any = {"whitespace_flexible": False}
            grammar = LLMatcher.grammar_from_json_schema(schema, overrides=compact)
            self._matcher, self._after = LLMatcher(vocabulary, grammar, log_level=0), after
            if self._matcher.is_error():
                raise ValueError(self._matcher.get_error())
        except ValueError as error:
            raise E2camError(
                f"llm=local cannot enforce this JSON Schema: {first_line(error)}. Simplify it."
            ) from error

    def restrict(self, logits: Tensor) -> Tensor:
        if self._after is not None:
            return logits
        allowed = torch.frombuffer(bytearray(self._matcher.compute_logit_bias()), dtype=torch.uint8)
        return logits.masked_fill(allowed[: len(logits)] == 0, -torch.inf)

    def advance(self, token: int) -> None:
        if self._after is not None:
            self._after = None if token == self._after else self._after
        elif not self._matcher.consume_token(token):
            cause = first_line(self._matcher.get_error())
            raise CallFailedError("rejected", f"The reply could not follow its schema: {cause}.")


def vocabulary_of(tokenizer: Any, logit_count: int, ends: Iterable[int | None]) -> LLTokenizer:
    size = max(logit_count, len(tokenizer))  # models pad their vocabulary
    try:
        return from_tokenizer(tokenizer, size, sorted(end for end in ends if end is not None))
    except ValueError as error:
        raise E2camError(
            "llm=local cannot hold this model to a JSON Schema, because of its tokenizer: "
            f"{first_line(error)}. Choose another llm.model, or use llm=vllm."
        ) from error


def first_line(cause: Exception | str) -> str:
    return str(cause).strip().partition("\n")[0].rstrip(".") or type(cause).__name__
