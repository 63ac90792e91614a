"""What designer.json says about a fitted designer. It imports no torch."""

from typing import Annotated, Any

from pydantic import BaseModel, PlainSerializer, ValidationInfo, field_validator

from e2cam.designers.options import OPTIONS, DesignerOptions
from e2cam.designers.roster import Roster
from e2cam.errors import suggest
from e2cam.settings import Whole, adapter

FORMAT = "e2cam-designer/1"
CARD_FILE, WEIGHTS_FILE = "designer.json", "designer.safetensors"


class FailedRuns(BaseModel):
    runs: int = 0
    reason: str  # the first one's


class DesignerCard(BaseModel):
    format: str = FORMAT
    name: str
    options: Annotated[DesignerOptions, PlainSerializer(lambda own: own.hyperparameters)]
    llm: str  # whose runs it learned from
    runs: int = 0
    failed: int = 0  # runs, and requests for a written pair, left out because a call failed
    failures: dict[str, FailedRuns] = {}  # the same, by kind
    cut_off: int = 0  # replies, counted in every run that used them
    unparsable: int = 0  # written pairs left out because they held no valid team
    weights_sha256: str
    embedding_size: Whole
    roster: Roster
    questions: tuple[str, ...]  # digests of those that it was fitted on
    history: list[dict[str, float]]

    @field_validator("options", mode="before")
    @classmethod
    def _options_of_the_named_designer(cls, value: Any, info: ValidationInfo) -> Any:
        name = info.data.get("name", "")
        if name not in OPTIONS:
            raise ValueError(f"no designer is named {name!r}. {suggest(name, OPTIONS)}")
        return adapter(OPTIONS[name]).validate_python(value)
