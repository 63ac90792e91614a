"""The results of an evaluation, whether one job ran it or its shards were merged."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from e2cam.evaluation.records import FILE_NAME, Record, write_records
from e2cam.evaluation.results import ArmResult, compare_arms, result_row, score_arms
from e2cam.evaluation.verdict import idle_edge_quotas, quota_overlap, verdict
from e2cam.io.console import say
from e2cam.io.files import write_csv
from e2cam.io.results import replacing
from e2cam.report.evaluation_page import write_evaluation_page
from e2cam.report.table_figures import draw_table_figure
from e2cam.report.tables import results_table
from e2cam.sharding.shard_file import EvaluationInputs
from e2cam.workflows.command import CommandSettings
from e2cam.workflows.tracking import log_results

if TYPE_CHECKING:
    from wandb import Run

_FIGURE, _PAGE = "accuracy_vs_tokens.png", "evaluation.html"


def write_results(
    folder: Path,
    inputs: EvaluationInputs,
    records: Sequence[Record],
    tracker: "Run | None",
    made_by: CommandSettings | None = None,
    notes: Sequence[str] = (),
) -> dict[str, ArmResult]:
    setting = inputs.setting
    results = compare_arms(score_arms(records, [inputs.reference]), reference=inputs.reference)
    rows = [result_row(setting, result, **inputs.provenance) for result in results]
    with replacing(folder, ["evaluate.yaml"]) as draft:
        if made_by:
            made_by.record(draft, notes)
        write_records(draft / FILE_NAME, records)
        write_csv(draft / "results.csv", rows)
        draw_table_figure(draft / _FIGURE, "panels", rows, pdf=False)
        write_evaluation_page(draft / _PAGE, rows, records, inputs.tasks, notes)
    arms = {result.pruner: result.as_measure(setting.measure) for result in results}
    log_results(tracker, rows, folder / _FIGURE, _metrics(inputs.spent, list(arms.values())))
    say(results_table(rows))
    for remark in (verdict(rows), quota_overlap(setting.budget, idle_edge_quotas(records))):
        if remark:
            say(remark)
    say(f"results.csv, {FILE_NAME}, {_FIGURE} and {_PAGE} are in {folder}")
    return arms


def _metrics(spent: dict[str, int], results: Sequence[ArmResult]) -> dict[str, float]:
    metrics: dict[str, float] = {f"spent/{name}": value for name, value in spent.items()}
    for result in results:
        figures = {k: v for k, v in asdict(result).items() if isinstance(v, int | float)}
        metrics |= {f"{result.pruner}/{name}": value for name, value in figures.items()}
    return metrics
