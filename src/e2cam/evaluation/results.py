"""From per-run records to one row for each arm, and the files that hold both."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from e2cam.evaluation.comparison import EXPLAINER, RANDOM, UNPRUNED, Record
from e2cam.evaluation.statistics import Estimate, mean_change
from e2cam.files import write_atomically
from e2cam.graph.team_file import edge_to_dict

RECORDS_FORMAT = "e2cam-records/1"
RESULTS_FORMAT = "e2cam-results/1"


@dataclass(frozen=True)
class Setting:
    llm: str
    dataset: str
    topology: str
    agents: int
    budget: str


@dataclass(frozen=True)
class ArmResult:
    """Accuracies and changes are in points. They are None where every task failed."""

    pruner: str
    n: int  # tasks that ran in every arm
    failed: int  # tasks that failed in this arm
    accuracy: float | None = None
    tokens: float | None = None  # the mean cost of one run
    tokens_saved: float | None = None
    delta: float | None = None
    delta_low: float | None = None
    delta_high: float | None = None
    vs_random: float | None = None
    vs_random_low: float | None = None
    vs_random_high: float | None = None
    overflow: int = 0  # of the failed tasks, those that overflowed the context
    cut_off: int = 0  # replies


def compare_arms(records: Sequence[Record]) -> list[ArmResult]:
    """A task that failed in any arm is left out of all of them, so that they stay paired."""
    dropped = {record.task_id for record in records if record.failure}
    arms: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        arms[record.pruner].append(record)
    accuracy = {arm: 100 * _task_means(arms[arm], dropped, "correct") for arm in arms}
    tokens = {arm: _task_means(arms[arm], dropped, "tokens") for arm in arms}

    results = []
    for arm, runs in arms.items():
        failures = [(run.task_id, run.failure.kind) for run in runs if run.failure]
        result = ArmResult(
            pruner=arm,
            n=len(accuracy[arm]),
            failed=len({task for task, _ in failures}),
            overflow=len({task for task, kind in failures if kind == "overflow"}),
            cut_off=sum(run.outcome.cut_off for run in runs if run.outcome),
        )
        if result.n:
            change = accuracy[arm] - accuracy[UNPRUNED]
            delta = Estimate(0.0, 0.0, 0.0) if arm == UNPRUNED else mean_change(change)
            result = replace(
                result,
                accuracy=float(accuracy[arm].mean()),
                tokens=float(tokens[arm].mean()),
                tokens_saved=float(100 * (1 - tokens[arm].sum() / tokens[UNPRUNED].sum())),
                delta=delta.mean,
                delta_low=delta.low,
                delta_high=delta.high,
            )
        if result.n and arm == EXPLAINER:
            lead = mean_change(accuracy[arm] - accuracy[RANDOM])
            result = replace(
                result, vs_random=lead.mean, vs_random_low=lead.low, vs_random_high=lead.high
            )
        results.append(result)
    return results


def write_results(
    path: Path, setting: Setting, results: Sequence[ArmResult], provenance: Mapping[str, object]
) -> None:
    closing = {**provenance, "format": RESULTS_FORMAT}
    write_csv(path, [asdict(setting) | asdict(result) | closing for result in results])


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({k: round(v, 3) + 0 if isinstance(v, float) else v for k, v in row.items()})
    write_atomically(path, text.getvalue())


def write_records(path: Path, records: Iterable[Record]) -> None:
    def line(record: Record) -> str:
        return json.dumps(
            {
                "format": RECORDS_FORMAT,
                "task_id": record.task_id,
                "graph_id": record.graph_id,
                "pruner": record.pruner,
                "repeat": record.repeat,
                "status": "failed" if record.failure else "ok",
                "failure": record.failure and record.failure.model_dump(),
                "outcome": record.outcome and asdict(record.outcome),
                "nodes": record.team.agent_ids,
                "edges": [edge_to_dict(edge) for edge in record.team.edges],
            }
        )

    write_atomically(path, "".join(line(record) + "\n" for record in records))


def _task_means(records: Sequence[Record], dropped: set[str], field: str) -> NDArray[np.float64]:
    values = defaultdict(list)
    for record in records:
        if record.task_id not in dropped:
            values[record.task_id].append(getattr(record.outcome, field))
    return np.array([fmean(values[task]) for task in sorted(values)])
