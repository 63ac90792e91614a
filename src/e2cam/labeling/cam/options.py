"""The settings of the analysis."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field

_Count = Annotated[int, Field(ge=1)]
_Number = Annotated[int, Field(ge=0)]
_OneOrMany = BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
Operator = Literal["llm", "comparison", "number", "signature", "name", "drop", "borrow"]


@dataclass(frozen=True, kw_only=True)
class CamOptions:
    operators: Annotated[tuple[Operator, ...], Field(min_length=1), _OneOrMany] = (
        "llm",
        "llm",
        *get_args(Operator),
    )
    nli: str | None = "cross-encoder/nli-deberta-v3-base"
    search: Literal["paper", "group", "exhaustive"] = "group"
    max_executions: _Count = 100
    max_size: _Count = 5
    patience: _Count = 10
    overlap: bool = False
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    threshold: Annotated[float, Field(ge=-1, le=1)] = 0.5
    audits: _Number = 2
    confirm: _Number = 3
    paraphrases: _Number = 3
    retest: bool = False
    fresh_temperature: Annotated[float, Field(ge=0)] = 0.7
    repetitions: _Count = 1
    omit_features: bool = True
    hide_readings: bool = True
    baselines: bool = True

    @property
    def simulated(self) -> Self:
        """Simulated notes are no language. Only the simulator can corrupt one."""
        return replace(self, operators=("llm",) * 3, nli=None)
