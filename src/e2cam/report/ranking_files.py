"""The ranking of a pipeline's features: its files, and what is printed of it."""

from collections.abc import Sequence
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
from e2cam.report.feature_documents import ranking_document, search_notes
from e2cam.report.tables import document_table


class RankingInputs(BaseModel):
    """What CAM's ranking needs beside the labels."""

    llm: str
    dataset: str
    pipeline: dict[str, Any]
    given: tuple[str, ...]


def report_ranking(inputs: RankingInputs, labels: Sequence[Label], folder: Path) -> None:
    ranking = FeatureRanking(pipeline_from_dict(inputs.pipeline), labels)
    setting = {"llm": inputs.llm, "dataset": inputs.dataset, "pipeline": ranking.pipeline.name}
    rows = [setting | rank | {"format": FORMAT} for rank in ranking.features]
    summary = ranking.summary(inputs.given)
    write_csv(folder / "ranking.csv", rows)
    report = {"format": FORMAT, **setting, **summary, "categories": ranking.categories()}
    write_json(folder / "ranking.json", report | {"corruptions": ranking.acceptance()})
    say(document_table(ranking_document("Feature Responsibility", rows, ())))
    say("\n".join(search_notes(summary, ranking.acceptance())))
    cut_off = summarise(labels).cut_off
    unparsable = sum(Analysis.of(label).unparsable for label in labels if not label.failure)
    say(f"Replies cut off: {cut_off:,}. Replies that did not parse: {unparsable:,}.")
    say(f"labels.jsonl, ranking.csv and ranking.json are in {folder}")
