"""What the settings of several commands have in common."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
)

from e2cam.graph.budget import Budget


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Count = Annotated[int, Field(ge=1)]
OneOrMany = BeforeValidator(_listed)
# Hydra reads out=2026 as a number, and the shell leaves ~ alone after some keys.
UserPath = Annotated[Path, BeforeValidator(str), AfterValidator(Path.expanduser)]
BudgetText = Annotated[
    Budget, PlainValidator(lambda value: Budget.parse(str(value))), PlainSerializer(str)
]
Budgets = Annotated[tuple[BudgetText, ...], Field(min_length=1), OneOrMany]
Sandbox = Literal["bubblewrap", "process"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class CommandSettings(Section):
    out: UserPath | None
