"""The ranking of a pipeline's features: its files, and what is printed of it."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from e2cam.evaluation.ranking import FORMAT, FeatureRanking
from e2cam.io.console import say
from e2cam.io.files import write_csv, write_json
from e2cam.labeling.cam.analysis import Analysis
from e2cam.labeling.cam.pipeline import pipeline_from_dict
from e2cam.labeling.labels import Label
from e2cam.labeling.summary import summarise
from e2cam.report.documents import Document
from e2cam.report.tables import Row, cell, cells

_RANKING = (
    *("llm", "dataset", "pipeline", "feature", "category", "n", "rank", "responsibility"),
    *("causes", "joint_share", "omission_effect", "stage_removal", "nominated"),
)
_SHARES = ("recurred", "paraphrase_broke")  # which are counts in a search's summary
_SEARCH_NOTES = {  # each is said unless this count is 0
    "problems": "{solved:,} of {problems:,} problems were solved unperturbed, and {failed:,} "
    "failed to run. {executions:,} executions found {causes:,} causes on {with_causes:,} "
    "problems; fresh seeds refuted {refuted:,} more.",
    "most_calls": "Calls for a search: {median_calls} (median), {most_calls} at most.",
    "paraphrase_runs": "Control: {paraphrase_failures:,} of {paraphrase_runs:,} runs failed under "
    "a harmless paraphrase.",
    "retested": "On a fresh seed, {recurred:,} of {retested:,} causes broke the program again with "
    "a fresh corruption.",
    "retested_paraphrased": "With a paraphrase, {paraphrase_broke:,} of {retested_paraphrased:,} "
    "causes broke it again.",
    "audited": "More corruption had cured {cured:,} of {audited:,} audited sets.",
    "unfinished": "{unfinished:,} searches reached labeler.max_executions.",
    "undecided": "{undecided:,} runs gave no usable reply, and decide nothing.",
    "unproved": "{unproved:,} failing sets could not be proved to be causes.",
    "uncorrupted": "{uncorrupted:,} times a feature could not be corrupted.",
}
_MEASURES = {
    "evenness": "Evenness of the ranking",
    "tau_nominated": "Kendall's τ against asking the LLM",
    "tau_stage_removal": "Kendall's τ against removing stages",
    "tau_given": "Kendall's τ against your ranking",
}


class RankingInputs(BaseModel):
    """What CAM's ranking needs beside the labels."""

    llm: str
    dataset: str
    pipeline: dict[str, Any]
    given: tuple[str, ...]


def ranking_document(title: str, rows: Sequence[Row], notes: Sequence[str]) -> Document:
    def line(row: Row) -> dict[str, str]:
        shares = {f"{key.replace('_', ' ')} %": cell(row, key, ".0f") for key in _SHARES}
        return cells(row, _RANKING) | shares | cells(row, (k for k in row if "paper_" in k))

    return Document.of_lines(title, list(map(line, rows)), notes)


def report_ranking(inputs: RankingInputs, labels: Sequence[Label], folder: Path) -> None:
    ranking = FeatureRanking(pipeline_from_dict(inputs.pipeline), labels)
    setting = {"llm": inputs.llm, "dataset": inputs.dataset, "pipeline": ranking.pipeline.name}
    rows = [setting | rank | {"format": FORMAT} for rank in ranking.features]
    summary = ranking.summary(inputs.given)
    write_csv(folder / "ranking.csv", rows)
    report = {"format": FORMAT, **setting, **summary, "categories": ranking.categories()}
    write_json(folder / "ranking.json", report | {"corruptions": ranking.acceptance()})
    say(ranking_document("Feature Responsibility", rows, ()).terminal())
    for note in (text.format(**summary) for key, text in _SEARCH_NOTES.items() if summary[key]):
        say(note)
    for key in (key for key in _MEASURES if summary[key] is not None):
        say(f"{_MEASURES[key]}: {summary[key]:.2f}.")
    for feature, own in groupby(ranking.acceptance(), key=lambda row: row["feature"]):
        counts = ("{operator} {accepted:,} of {tried:,}".format(**row) for row in own)
        say(f"Corruptions of {feature} accepted: {', '.join(counts)}")
    cut_off = summarise(labels).cut_off
    unparsable = sum(Analysis.of(label).unparsable for label in labels if not label.failure)
    say(f"Replies cut off: {cut_off:,}. Replies that did not parse: {unparsable:,}.")
    say(f"labels.jsonl, ranking.csv and ranking.json are in {folder}")
