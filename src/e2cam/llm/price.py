"""What a model charges."""

from dataclasses import dataclass
from math import inf
from typing import Annotated

from pydantic import Field

from e2cam.errors import E2camError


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
