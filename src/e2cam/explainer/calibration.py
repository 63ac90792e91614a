"""calibration.json: the budget that `auto` stands for, and what it holds for."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, PlainSerializer, PlainValidator

from e2cam.errors import E2camError
from e2cam.graph.budget import AUTO, Cut, parse_budget
from e2cam.io.files import write_atomically
from e2cam.io.weights import read_card

FORMAT = "e2cam-calibration/1"
FILE_NAME = "calibration.json"


def _cut(value: object) -> Cut:
    try:
        budget = parse_budget(str(value))
    except E2camError:
        budget = AUTO
    if isinstance(budget, str):
        raise ValueError("not a budget such as E25+N20 or T0.4")
    return budget


class Scope(BaseModel):
    """What the promise holds for."""

    llm: str
    sampling: dict[str, Any]
    dataset: str
    topology: dict[str, Any]
    graph_id: str | None  # where every task had the same team


class Calibration(BaseModel):
    format: str = FORMAT
    weights_sha256: str
    budget: Annotated[Cut, PlainValidator(_cut), PlainSerializer(str)]
    max_drop: float  # points of accuracy
    confidence: float
    scope: Scope
    questions: tuple[str, ...]  # digests of those that it used

    def save(self, folder: Path) -> None:
        write_atomically(folder / FILE_NAME, self.model_dump_json(indent=2) + "\n")

    @classmethod
    def load(cls, folder: Path) -> "Calibration | None":
        if not (folder / FILE_NAME).exists():
            return None
        return read_card(folder / FILE_NAME, cls, FORMAT, "Run `e2cam calibrate` again.")
