"""From a manifest to a table's files, whether it is finished, stopped or rebuilt."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

from e2cam.errors import E2camError
from e2cam.evaluation.pipeline_trials import RETRY
from e2cam.evaluation.plan import MARKED, OURS, RANDOM, UNPRUNED
from e2cam.evaluation.published import Published
from e2cam.evaluation.ranking import FORMAT, FeatureRanking
from e2cam.evaluation.results import MEAN, Cell, score_arms, table_rows
from e2cam.evaluation.verdict import idle_edge_quotas, quota_overlap, verdict
from e2cam.experiments.tables.manifest import FILE_NAME, Manifest
from e2cam.io.bundled import PUBLISHED
from e2cam.io.console import say
from e2cam.io.files import write_atomically, write_csv, write_json
from e2cam.io.locks import in_turn
from e2cam.labeling import label_file
from e2cam.labeling.cam.pipeline import pipeline_from_dict
from e2cam.pruners.rules import RULES
from e2cam.report.documents import Document, marks_document, paper_document, plain_documents
from e2cam.report.figures import draw_heat_map, draw_table_figure
from e2cam.report.ranking_files import ranking_document
from e2cam.report.tables import Row
from e2cam.runtime.runner import DEFAULT_BACKEND
from e2cam.workflows.command import CommandSettings

TEXTS = ("results.csv", "table.md", "table.tex")
_FIGURES = ("changes", "pareto", "curve", "panels", "heat_map")
_FURTHER = {  # the files that may follow results.csv, and their tables' titles
    "categories": "By category",
    "searches": "The searches",
    "corruptions": "Corruptions accepted",
    "pairs": "Pairs that share a cause",
    "consistency": "Checking the commonest pairs before the code is written",
    "repair": "Repairing by predicted responsibility",
    "assignment": "The suggested back ends",
}
_REFERENCES = {  # by comparison: the arm that changes are measured from, and how a note names it
    "pruning": (UNPRUNED, "the whole pipeline (none)"),
    "repair": (RETRY, "a plain retry"),
    "consistency": (UNPRUNED, "no check (none)"),
    "hybrid": (f"all_{DEFAULT_BACKEND}", f"all_{DEFAULT_BACKEND}"),
}
_CAM_HEADERS = {"topology": "pipeline", "agents": "features", "pruner": "arm"}
_RANKED = "Rankings come from the calibration problems that were solved unperturbed."
_REPAIRED = "Only problems whose first run failed take part, with the tokens spent after that."
_line_of = itemgetter("topology", "agents", "budget", "pruner")


def print_table(
    manifest: Manifest, folder: Path, made_by: CommandSettings, notes: Sequence[str] = ()
) -> "PrintedTable | None":
    """None where there is nothing to print yet. An unfinished table gives way to a fuller one."""
    with in_turn(folder / "table"):  # shards print one table
        table, earlier = PrintedTable(manifest), _earlier(folder, manifest.job)
        if earlier and table.manifest.stopped and table.manifest.runs < earlier.runs:
            table = PrintedTable(earlier)
        if not table.files:
            return None
        # Another table's files would seem to belong to this one, were they left beside it.
        others = [f"{name}.{kind}" for name in _FIGURES for kind in ("png", "pdf")]
        others += [FILE_NAME, *(f"{name}.csv" for name in (*_FURTHER, "marks"))]
        with made_by.replacing(folder, others, notes) as draft:
            table.write(draft)
            for name in TEXTS if earlier and earlier.stopped else ():
                (folder / name).unlink(missing_ok=True)  # no result to set aside
    return table


def _earlier(folder: Path, job: str) -> Manifest | None:
    with suppress(OSError, E2camError):
        found = Manifest.parse((folder / FILE_NAME).read_bytes(), folder / FILE_NAME)
        return found if job and found.job == job else None
    return None


class PrintedTable:
    """A manifest's records and labels, scored and laid out. It reads no task and no network."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest.model_copy(update={"runs": 0})
        self.files: dict[str, list[dict[str, Any]]] = {}  # by name; the first is results.csv
        self._cells = defaultdict[str, list[Cell]](list)  # by comparison
        self._repeats = defaultdict[object, list[int]](list)  # of each data set in a row
        self._idle = defaultdict[str, list[bool]](list)  # by budget
        for cell in manifest.evaluations:
            (records, is_whole), setting = cell.read(), cell.setting
            self.manifest.stopped |= not is_whole
            self.manifest.runs += len(records)
            ran = {record.pruner for record in records if not record.failure}
            scored = score_arms(records, [arm for arm in cell.arms if arm in ran or not ran])
            self._cells[cell.comparison].append((setting, scored))
            self._idle[setting.budget] += idle_edge_quotas(records)
            for dataset in (setting.dataset, MEAN):
                row = dataset, setting.topology, setting.agents, setting.budget
                self._repeats[row].append(len({record.repeat for record in records}))
        is_cam = manifest.name.startswith("cam_")
        file = PUBLISHED / ("cam.yaml" if is_cam else "e2_explainer.yaml")
        self._published = Published.read(file, manifest.name)
        self._documents = self._lay_out_cam() if is_cam else self._lay_out_e2()

    @property
    def rows(self) -> list[dict[str, Any]]:
        return next(iter(self.files.values()))

    @property
    def figure(self) -> str:
        return "heat_map.png" if "features" in self.files else f"{self.manifest.figure}.png"

    def write(self, folder: Path) -> None:
        write_json(folder / FILE_NAME, self.manifest.model_dump(mode="json"))
        for name, rows in self.files.items():
            write_csv(folder / f"{'results' if rows is self.rows else name}.csv", rows)
        write_atomically(folder / "table.md", "\n".join(d.markdown() for d in self._documents))
        write_atomically(folder / "table.tex", "\n".join(d.latex() for d in self._documents))
        if "features" in self.files:
            key = "responsibility" if self.manifest.name == "cam_importance" else "joint_share"
            draw_heat_map(folder / self.figure, self.rows, key)
        else:
            draw_table_figure(folder / self.figure, self.manifest.figure, self._main_rows())

    def show(self, folder: Path) -> None:
        say(self._documents[0].terminal())
        say("\n".join(n for n in self._documents[0].notes if n not in self.manifest.notes))
        say(f"results.csv, table.md, table.tex and {self.figure} (also as PDF) are in {folder}")

    def _lay_out_e2(self) -> list[Document]:
        """The paper's tables have its shape, and the simple rules follow in one of their own."""
        manifest = self.manifest
        datasets = {setting.dataset for setting, _ in self._cells["pruning"]}
        rows = _with_whole_means(self._compared("pruning"), len(datasets))
        if not manifest.has_means:  # one would hide which data sets were learned from
            rows = [row for row in rows if row["dataset"] != MEAN]
        self.files = {"pruning": rows, **manifest.rows}
        first = [row for row in rows if row["dataset"] == MEAN] or rows
        notes = self._notes(rows, _method(rows, "the unpruned team")) + _verdicts(first)
        shape = paper_document if self._published.source else Document.of
        documents = [shape(manifest.title, self._main_rows(), notes)]
        if any(row["n"] for row in rows if self._is_beside(row)):
            ours = [{k: v for k, v in r.items() if "paper" not in k} for r in first if r["budget"]]
            ours = [row | {"pruner": "ours"} if row["pruner"] == OURS else row for row in ours]
            documents.append(Document.of("The same, beside simple rules", ours, notes[:1]))
        return documents + list(map(marks_document, manifest.rows.values()))

    def _is_beside(self, row: Row) -> bool:
        """Whether it is of a simple rule that E2-Explainer's paper does not have."""
        return self.manifest.name.startswith("e2_") and row["pruner"] in {*RULES, MARKED} - {RANDOM}

    def _main_rows(self) -> list[Row]:
        return [row for row in self.rows if not self._is_beside(row)]

    def _lay_out_cam(self) -> list[Document]:
        """There are no files until a ranking or a comparison has something to show."""
        self.files = self._rankings() | {name: self._compared(name) for name in self._cells}
        for name, stored in self.manifest.rows.items() if self.files else ():
            self.files[name] = [row | {"format": FORMAT} for row in stored]
        documents = []
        for name, rows in self.files.items():
            title = self.manifest.title if rows is self.rows else _FURTHER[name]
            if name == "features":
                documents.append(ranking_document(title, rows, self._notes(rows, _RANKED)))
            elif name in _REFERENCES:
                lead = _method(rows, _REFERENCES[name][1]) + f" {_REPAIRED}" * (name == "repair")
                notes = [*self._notes(rows, lead), _RANKED]
                documents.append(Document.of(title, rows, notes, _CAM_HEADERS))
            else:
                documents += plain_documents(title, rows)
        return documents

    def _rankings(self) -> dict[str, list[dict[str, Any]]]:
        manifest, files = self.manifest, defaultdict[str, list[dict[str, Any]]](list)
        for source in (s for s in manifest.rankings if (s.labels / label_file.FILE_NAME).exists()):
            if not (labels := label_file.read_labels(source.labels)):
                continue
            manifest.runs += len(labels)
            ranking = FeatureRanking(pipeline := pipeline_from_dict(source.pipeline), labels)
            if manifest.name == "cam_importance":
                paper = partial(self._published.responsibility_of, pipeline.name, source.dataset)
                found = {
                    "features": [row | paper(row["feature"]) for row in ranking.features],
                    "categories": ranking.categories(),
                    "searches": [ranking.summary(source.given)],
                    "corruptions": ranking.acceptance(),
                }
            else:
                share = self._published.joint_share.get(pipeline.name, {}).get
                rows = [r | {"paper_joint_share": share(r["feature"])} for r in ranking.features]
                common = ranking.pairs()[: max(5, manifest.pairs)]
                pairs = [{"pair": " + ".join(pair), "problems": count} for pair, count in common]
                found = {"features": rows, "pairs": pairs}
            setting = {"llm": source.llm, "dataset": source.dataset, "pipeline": pipeline.name}
            for name, rows in found.items():
                files[name] += [setting | row | {"format": FORMAT} for row in rows]
        return {name: rows for name, rows in files.items() if rows}

    def _compared(self, comparison: str) -> list[dict[str, Any]]:
        cells, (reference, _) = self._cells[comparison], _REFERENCES[comparison]
        rows = table_rows(cells, reference, **self.manifest.provenance)
        for row in rows if self.manifest.stopped else ():
            row["repeats"] = min(self._repeats[row["dataset"], *_line_of(row)[:3]])
        datasets = defaultdict(set)  # by topology, since one may be left out on some
        for setting, _ in cells:
            datasets[setting.topology].add(setting.dataset)
        return [row | self._published.beside(row, datasets[row["topology"]]) for row in rows]

    def _notes(self, rows: Sequence[Row], lead: str) -> list[str]:
        """The first is a caption, which begins with `lead`."""
        manifest, published = self.manifest, self._published
        caption = [lead, *manifest.caption]
        caption += ["Tasks that failed are left out."] * any(row.get("failed") for row in rows)
        caption += ["The table is unfinished."] * manifest.stopped
        notes = [" ".join(caption), *manifest.notes]
        if cut_off := sum(row.get("cut_off", 0) for row in rows if row["dataset"] != MEAN):
            notes.append(f"Evaluating: {cut_off:,} replies were cut off. See results.csv.")
        notes += filter(None, (quota_overlap(*item) for item in self._idle.items()))
        if published.source:
            notes.append(f"The paper is {published.source}. We found only some of its figures.")
        return notes + [f"From the paper: {remark}" for remark in published.remarks]


def _method(rows: Sequence[Row], reference: str) -> str:
    if not (done := [row for row in rows if row["n"]]):
        return "No task is finished."
    repeats = " to ".join(dict.fromkeys(str(f(row["repeats"] for row in done)) for f in (min, max)))
    seeds = max(row["training_seeds"] for row in done)
    return (
        f"Accuracy (%) over {repeats} run{'s' * (repeats != '1')} of each task"
        f"{f' and {seeds} training seeds' * (seeds > 1)}, and its paired change from {reference}, "
        "with 95% intervals."
    )


def _with_whole_means(rows: list[dict[str, Any]], datasets: int) -> list[dict[str, Any]]:
    """A mean that lacks a data set would be read as one of all, so it is left blank."""
    covered = Counter(_line_of(row) for row in rows if row["dataset"] != MEAN and row["n"])
    for row in rows:
        if row["dataset"] == MEAN and covered[_line_of(row)] < datasets:
            figures = (key for key in row if isinstance(row[key], float) and "paper" not in key)
            row |= dict.fromkeys(figures) | {"n": 0}
    return rows


def _verdicts(rows: Sequence[Row]) -> list[str]:
    settings = defaultdict(list)
    for row in rows:
        settings["{dataset}, {topology}, size {agents}, {budget}".format_map(row)].append(row)
    return [f"{setting}: {said}" for setting, own in settings.items() if (said := verdict(own))]
