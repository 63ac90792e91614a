"""What designer.json says about a fitted designer. It imports no torch."""

from dataclasses import asdict
from typing import Annotated, Any

from pydantic import BaseModel, PlainSerializer, TypeAdapter, ValidationInfo, field_validator

from e2cam.designers.options import OPTIONS, DesignerOptions, Number
from e2cam.designers.roster import Roster
from e2cam.errors import suggest

FORMAT = "e2cam-designer/1"
CARD_FILE, WEIGHTS_FILE = "designer.json", "designer.safetensors"


class FailedRuns(BaseModel):
    runs: int = 0
    reason: str  # the first one's


class Card(BaseModel):
    format: str = FORMAT
    name: str
    options: Annotated[DesignerOptions, PlainSerializer(asdict, return_type=dict[str, Any])]
    llm: str  # whose runs it learned from
    runs: int = 0
    failed: int = 0  # runs, and requests for a written pair, left out because a call failed
    failures: dict[str, FailedRuns] = {}  # the same, by kind
    cut_off: int = 0  # replies, counted in every run that used them
    unparsable: int = 0  # written pairs left out because they held no valid team
    weights_sha256: str
    embedding_size: Number
    roster: Roster
    questions: tuple[str, ...]  # digests of those that it was fitted on
    history: list[dict[str, float]]

    @field_validator("options", mode="before")
    @classmethod
    def _options_of_the_named_designer(cls, value: Any, info: ValidationInfo) -> DesignerOptions:
        name = info.data.get("name", "")
        if name not in OPTIONS:
            raise ValueError(f"no designer is named {name!r}. {suggest(name, OPTIONS)}")
        return TypeAdapter(OPTIONS[name]).validate_python(value)
