"""What is sent to a model, what comes back, and what it charges."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from numbers import Real
from typing import Annotated, Any, Literal

from pydantic import Field

from e2cam.errors import E2camError

NO_SEED = "no seed"
_RANGES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "temperature": (lambda value: value >= 0, "from 0 up"),
    "top_p": (lambda value: 0 < value <= 1, "above 0 and at most 1"),
    "top_k": (lambda value: value >= -1, "of tokens, or 0 for no limit"),
    "min_p": (lambda value: 0 <= value <= 1, "from 0 to 1"),
    "max_tokens": (lambda value: value >= 1, "from 1 up"),
}


@dataclass(frozen=True)
class ChatMessage:
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class Sampling:
    """The defaults are Qwen3's recommended ones without thinking."""

    temperature: float = 0.7
    top_p: float = 0.8
    top_k: int = 20
    min_p: float = 0.0
    max_tokens: int = 1000
    thinking: bool = False

    def __post_init__(self) -> None:
        for name, (is_valid, rule) in _RANGES.items():
            value = getattr(self, name)
            if not (isinstance(value, Real) and is_valid(value)):
                raise E2camError(
                    f"llm.sampling.{name} must be a number {rule}, not {value!r}. Leave it out "
                    "for the default."
                )


@dataclass(frozen=True)
class Request:
    messages: tuple[ChatMessage, ...]
    sampling: Sampling
    seed: int
    # A JSON Schema for the reply, as text, since its properties' order counts. The model is not
    # shown it, and a server may ignore it.
    schema: str | None = None
    model: str | None = None  # in place of the back end's own
    # Calls of one task begin alike, so they go to one server. No part of the call's key.
    affinity: str = field(default="", compare=False)


class VerbatimRequest(Request):
    """A program's own. Its last message is the whole body, and so is the text of its reply."""


@dataclass(frozen=True)
class Completion:
    text: str  # without the model's thinking
    finish_reason: Literal["stop", "length"]
    prompt_tokens: int  # both are 0 where they are not known
    completion_tokens: int
    cached_tokens: int = 0
    reasoning: str = ""
    logprob: float | None = None  # the mean over its tokens, where it was asked for and given
    adapted: tuple[str, ...] = ()  # how the call differed from the request, as in NO_SEED
    is_free: bool = False  # a function said that it spent no tokens

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    @property
    def is_counted(self) -> bool:
        return self.is_free or self.tokens > 0

    @property
    def cut_off(self) -> bool:
        return self.finish_reason == "length"


@dataclass(frozen=True)
class Price:
    """For a million tokens, in any one currency."""

    input: float
    output: float
    # Of input that the provider had cached. With None, that costs as much as any other input.
    cached: Annotated[float | None, Field(exclude_if=lambda price: price is None)] = None

    def __post_init__(self) -> None:
        for price in (self.input, self.output, 0 if self.cached is None else self.cached):
            if not (isinstance(price, int | float) and 0 <= price < inf):
                raise E2camError(
                    f"A price is a number from 0 up, for a million tokens, and not {price!r}."
                )

    def of(self, input_tokens: float, output_tokens: float, cached_tokens: float = 0) -> float:
        """The cached tokens are among those of the input."""
        discount = 0 if self.cached is None else (self.input - self.cached) * cached_tokens
        return (self.input * input_tokens - discount + self.output * output_tokens) / 1e6
