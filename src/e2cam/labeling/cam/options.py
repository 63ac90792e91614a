"""The settings of the analysis."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

_Count = Annotated[int, Field(ge=1)]
_Number = Annotated[int, Field(ge=0)]


@dataclass(frozen=True, kw_only=True)
class CamOptions:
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
    fresh_temperature: Annotated[float, Field(ge=0)] = 0.7
    repetitions: _Count = 1
    omit_features: bool = True
    hide_readings: bool = True
    baselines: bool = True
