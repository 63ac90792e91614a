"""What a printed table consists of."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from e2cam.evaluation.plan import UNPRUNED
from e2cam.evaluation.published import Published
from e2cam.evaluation.results import MEAN, Cell, Setting, score_arms, table_rows
from e2cam.evaluation.verdict import idle_edge_quotas, quota_overlap
from e2cam.experiments.tables.manifest import Manifest
from e2cam.labeling.label_file import FILE_NAME, read_labels
from e2cam.report.columns import Row
from e2cam.report.documents import Document


@dataclass(frozen=True)
class Reproduction:
    rows: Sequence[Row]  # for results.csv
    documents: Sequence[Document]
    overview: Document  # for the terminal
    figure: str
    draw: Callable[[Path], None]
    more_rows: Mapping[str, Sequence[Row]] = field(default_factory=dict)  # by file name


class Results:
    """A manifest's records, scored. It reads no task, and loads no network."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest, self.is_finished, self.runs = manifest, not manifest.stopped, 0
        self.cells: dict[str, list[Cell]] = {}  # by comparison
        self._repeats: dict[Setting, int] = {}
        self._idle: dict[str, list[bool]] = {}  # by budget
        for cell in manifest.evaluations:
            records, is_whole = cell.read()
            self.is_finished, self.runs = self.is_finished and is_whole, self.runs + len(records)
            ran = {record.pruner for record in records if not record.failure}
            scored = score_arms(records, [arm for arm in cell.arms if arm in ran or not ran])
            self.cells.setdefault(cell.comparison, []).append((cell.setting, scored))
            self._repeats[cell.setting] = len({record.repeat for record in records})
            self._idle.setdefault(cell.setting.budget, []).extend(idle_edge_quotas(records))
        begun = (source for source in manifest.rankings if (source.labels / FILE_NAME).exists())
        self.labelled = [(s, labels) for s in begun if (labels := read_labels(s.labels))]
        self.runs += sum(len(labels) for _, labels in self.labelled)

    def rows(
        self, comparison: str, published: Published, reference: str = UNPRUNED
    ) -> list[dict[str, Any]]:
        rows = table_rows(self.cells[comparison], reference, **self.manifest.provenance)
        for row in rows if not self.is_finished else ():
            row["repeats"] = min(
                count
                for s, count in self._repeats.items()
                if row["dataset"] in (s.dataset, MEAN)
                and (s.topology, s.agents, s.budget)
                == (row["topology"], row["agents"], row["budget"])
            )
        return [row | published.beside(row) for row in rows]

    def remarks(self, rows: Sequence[Row]) -> list[str]:
        """What only the records show."""
        cut_off = sum(row.get("cut_off", 0) for row in rows if row["dataset"] != MEAN)
        said = [f"Evaluating: {cut_off:,} replies were cut off. See results.csv."] * bool(cut_off)
        return [*said, *filter(None, (quota_overlap(*item) for item in self._idle.items()))]

    def notes(self, rows: Sequence[Row], published: Published, lead: str) -> list[str]:
        """The first is a caption, which begins with `lead`."""
        caption = [lead, *self.manifest.caption]
        caption += ["Tasks that failed are left out."] * any(row.get("failed") for row in rows)
        caption += ["The table is unfinished."] * (not self.is_finished)
        notes = [" ".join(caption), *self.manifest.notes, *self.remarks(rows)]
        if published.source:
            notes.append(f"The paper is {published.source}. We found only some of its figures.")
        return notes + [f"From the paper: {remark}" for remark in published.remarks]


def comparison_note(rows: Sequence[Row], reference: str) -> str:
    if not (done := [row for row in rows if row["n"]]):
        return "No task is finished."
    repeats = " to ".join(dict.fromkeys(str(f(row["repeats"] for row in done)) for f in (min, max)))
    seeds = max(row["training_seeds"] for row in done)
    return (
        f"Accuracy (%) over {repeats} run{'s' * (repeats != '1')} of each task"
        f"{f' and {seeds} training seeds' * (seeds > 1)}, and its paired change from {reference}, "
        "with 95% intervals."
    )
