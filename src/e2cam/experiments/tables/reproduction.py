"""What a reproduced table consists of."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from e2cam.evaluation.published import Published
from e2cam.experiments.tables.experiment import Experiment
from e2cam.report.documents import Document, Row
from e2cam.runtime.replay import TOKENIZER
from e2cam.simulation.readers import MARKED


@dataclass(frozen=True)
class Reproduction:
    rows: Sequence[Row]  # for results.csv
    documents: Sequence[Document]
    overview: Document  # for the terminal
    figure: str
    draw: Callable[[Path], None]
    more_rows: Mapping[str, Sequence[Row]] = field(default_factory=dict)  # by file name


def comparison_note(settings: Experiment, has_explainers: bool, reference: str) -> str:
    has_seeds = has_explainers and settings.training_seeds > 1
    resampled = f"tasks and {settings.training_seeds} training seeds" if has_seeds else "tasks"
    return (
        f"Each of the n tasks ran {settings.repeats} time(s) in each arm. Brackets hold 95% "
        f"intervals, from resampling {resampled}. Changes are in points, paired with {reference}."
    )


def evidence_notes(settings: Experiment, published: Published, llm: str = "") -> list[str]:
    notes = []
    if MARKED in llm:
        notes.append(
            "Our figures on tasks with marks are marked: the questions and documents are real, and "
            "the readers are ideal. They say nothing about a model's mistakes."
        )
    if llm != MARKED and any(
        model.name == "simulated" for model in (settings.llm, *settings.backends.values())
    ):
        notes.append("Our figures are simulated, and say nothing about any real model.")
    if settings.llm.name == "recorded":
        notes.append(f"Our figures replay recorded replies. Tokens are those of {TOKENIZER}.")
    if settings.limit:
        notes.append(f"Every stage used at most {settings.limit} tasks of each data set.")
    if not published.source:
        return notes
    notes.append(
        f"The columns headed paper are published figures of {published.source}, and not ours. "
        "Blank ones are unknown to us, and † marks what we found in only one third-party note."
    )
    return notes + [f"From the paper: {remark}" for remark in published.remarks]
