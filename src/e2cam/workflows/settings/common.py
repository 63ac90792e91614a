"""What the settings of several commands have in common."""

from operator import not_
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
)

from e2cam.graph.budget import AnyBudget, parse_budget
from e2cam.tasks.datasets.benchmarks import CALIBRATION_SIZE


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _path(value: Any) -> Path:
    if value is None or isinstance(value, list | dict):
        raise ValueError("give one path")
    return Path(str(value)).expanduser()  # Hydra reads out=2026 as a number


# For settings added since 0.1: a job's folder is named after its settings, and must stay the same.
IF_SET = Field(exclude_if=not_)
Count = Annotated[int, Field(ge=1)]
OneOrMany = BeforeValidator(_listed)
UserPath = Annotated[Path, BeforeValidator(_path)]
AnyBudgetText = Annotated[
    AnyBudget, PlainValidator(lambda value: parse_budget(str(value))), PlainSerializer(str)
]
Paths = Annotated[tuple[UserPath, ...], Field(min_length=1), OneOrMany]
Temperature = Annotated[float, Field(ge=0)]
Sandbox = Literal["bubblewrap", "process"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Named(Section):
    name: str

    @property
    def title(self) -> str:
        """The name in labels and results."""
        return self.name


class CommandSettings(Section):
    out: UserPath | None


def training_share(limit: int | None) -> float:
    """Training shrinks as `limit` falls below a benchmark's number of calibration tasks."""
    return min(1.0, (limit or CALIBRATION_SIZE) / CALIBRATION_SIZE)
