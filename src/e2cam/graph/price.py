"""What a model charges."""

from dataclasses import dataclass
from math import inf

from e2cam.errors import E2camError


@dataclass(frozen=True)
class Price:
    """For a million tokens, in any one currency."""

    input: float
    output: float

    def __post_init__(self) -> None:
        if not all(isinstance(x, int | float) and 0 <= x < inf for x in (self.input, self.output)):
            raise E2camError(
                f"A price is a number from 0 up, for a million tokens, and not {self.input!r} and "
                f"{self.output!r}."
            )

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (self.input * input_tokens + self.output * output_tokens) / 1e6
