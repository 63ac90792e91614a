"""A paper's own figures, to be shown beside ours."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import BaseModel, ConfigDict

from e2cam.evaluation.results import MEAN
from e2cam.io.files import read_text

_FIGURES = ("accuracy", "delta", "tokens_saved")
_KEYS = ("dataset", "topology", "agents", "budget", "pruner")


class _Cell(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: str
    topology: str
    pruner: str
    agents: int = 5
    budget: str = "E25+N20"
    accuracy: float | None = None
    delta: float | None = None
    tokens_saved: float | None = None
    second_hand: bool = False


class Published(BaseModel):
    model_config = ConfigDict(extra="forbid")

    source: str
    mean_of: frozenset[str] = frozenset()  # the data sets that its means are over
    cells: tuple[_Cell, ...] = ()
    remarks: tuple[str, ...] = ()  # findings that fill no single cell
    # CAM's, by pipeline. Responsibility has `features`, and their values by benchmark and model.
    responsibility: dict[str, dict[str, Any]] = {}
    joint_share: dict[str, dict[str, float]] = {}

    @classmethod
    def read(cls, path: Path, table: str) -> Self:
        data = yaml.safe_load(read_text(path))
        own = data.pop("tables").get(table, {})
        if not table.startswith(("e2_", "cam_")):  # one of our own
            return cls(source="")
        return cls(**data | own | {"remarks": [*own.get("remarks", ()), *data.get("remarks", ())]})

    def beside(self, row: Mapping[str, Any], datasets: Collection[str]) -> dict[str, Any]:
        """The paper's columns for one of our rows. What we could not find out is None.

        So is a mean, unless our `datasets` are the paper's.
        """
        cells = () if row["dataset"] == MEAN and set(datasets) != self.mean_of else self.cells
        same = (cell for cell in cells if all(getattr(cell, k) == row[k] for k in _KEYS))
        cell = next(same, None)
        return {
            f"paper_{name}": cell and getattr(cell, name) for name in (*_FIGURES, "second_hand")
        }

    def responsibility_of(self, pipeline: str, dataset: str, feature: str) -> dict[str, Any]:
        """The paper's columns, one for each of its models."""
        columns: dict[str, Any] = dict.fromkeys(("paper_gpt", "paper_deepseek", "paper_qwen"))
        if (known := self.responsibility.get(pipeline)) and feature in known["features"]:
            for model, values in known["benchmarks"].get(dataset, {}).items():
                columns[f"paper_{model}"] = values[known["features"].index(feature)] / 100
        return columns
