"""A stages.json of version 1 only lists folders. The files beside it say the rest."""

import csv
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from e2cam.evaluation.pipeline_trials import REPAIR_ARMS
from e2cam.io.files import read_text
from e2cam.labeling.label_file import read_labels

_COMPARISONS = {"cam_interactions": "consistency", "cam_hybrid": "hybrid"}  # that have no budget
# Its warnings were kept only as paragraphs of table.md.
_WARNING = re.compile(
    r"(?m)^(?!From the paper).*(?:left out|cut off|no gold|not compared|fitted).*"
)


def from_version_1(stages: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The arguments of `Manifest.of`."""
    try:
        config = yaml.safe_load(read_text(path := folder / "reproduce.yaml"))["config"]
    except (yaml.YAMLError, TypeError) as error:
        raise ValueError(f"{path} holds no config") from error
    name, warnings = config["table"]["name"], _WARNING.findall(read_text(folder / "table.md"))
    fields = {
        "config": config,
        "notes": sorted({re.sub(r"\\(.)", r"\1", text) for text in warnings}),
        "designers": sorted(Path(config["cache_dir"], "designers").glob("[!.]*")),
        "labels": stages["labels"],
        "explainers": stages["explainers"],
        "evaluations": [_cell(name, cell) for cell in stages["evaluations"]],
    }
    if name in ("cam_importance", "cam_interactions"):
        fields["rankings"] = list(_rankings(stages["labels"], config["labeler"]["ranking"]))
    if name == "cam_hybrid":
        rows = csv.DictReader(read_text(folder / "assignment.csv").splitlines())
        fields["rows"] = {"assignment": list(rows)}
    return fields


def _cell(table: str, setting: dict[str, Any]) -> dict[str, Any]:
    is_pruning = setting["budget"] or not table.startswith("cam_")
    comparison = "pruning" if is_pruning else _COMPARISONS.get(table, "repair")
    arms = REPAIR_ARMS if comparison == "repair" else ()  # which may have had nothing to repair
    records = [setting.pop("records")]
    return {"setting": setting, "comparison": comparison, "arms": arms, "records": records}


def _rankings(folders: list[str], given: list[str]) -> Iterator[dict[str, Any]]:
    for folder in folders:
        label = next((label for label in read_labels(Path(folder)) if label.analysis), None)
        if label and label.analysis:
            names = {"llm": label.conditions.llm, "dataset": label.dataset}
            yield names | {"pipeline": label.analysis["pipeline"], "given": given, "labels": folder}
