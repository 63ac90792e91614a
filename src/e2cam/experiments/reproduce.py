"""`e2cam reproduce`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from e2cam.errors import E2camError
from e2cam.experiments.tables.cam_tables import CamTables
from e2cam.experiments.tables.e2_tables import E2Tables
from e2cam.experiments.tables.experiment import CamTable, E2Table, Experiment
from e2cam.experiments.tables.reproduction import Reproduction
from e2cam.io.console import say
from e2cam.io.files import write_atomically, write_csv, write_json
from e2cam.io.locks import exclusive
from e2cam.labeling.cam.settings import CamLabelerSettings
from e2cam.labeling.e2.options import LabelerOptions
from e2cam.report.tables import document_table
from e2cam.workflows.output.tracking import log_results, tracked
from e2cam.workflows.result import Result

_MANIFEST = "stages.json"
_OPTIONAL = {  # files that only some tables have
    *("changes.png", "pareto.png", "curve.png", "panels.png", "heat_map.png"),
    *("categories.csv", "searches.csv", "corruptions.csv", "pairs.csv", "consistency.csv"),
    *("assignment.csv", "repair.csv", "marks.csv"),
}


def run(settings: Experiment) -> Result:
    tables = _tables(settings)
    session, config = tables.session, settings.config
    for sentence in settings.left_out:
        session.warn(sentence)
    if settings.dry_run:
        tables.run()
        return Result(calls=session.calls)
    folder = settings.folder(settings.table.name)
    with exclusive(folder):
        made = tables.run()
        assert made is not None
        # Another table's files would seem to belong to this one, were they left beside it.
        stale = _OPTIONAL - {made.figure, *(f"{name}.csv" for name in made.more_rows)}
        with settings.replacing(folder, [_MANIFEST, *stale], session.notes) as draft:
            write_json(draft / _MANIFEST, tables.manifest)
            _write(made, session.caveats, draft)
        with tracked(settings.grouped_wandb, "reproduce", folder, config) as tracker:
            spent = {f"spent/{k}": count for k, count in asdict(session.usage).items()}
            log_results(tracker, made.rows, folder / made.figure, spent)
    say(document_table(made.overview))
    for note in made.overview.notes:
        say(note)
    say(f"results.csv, table.md, table.tex and {made.figure} are in {folder}")
    return Result(folder, session.calls, tables.failures, made.rows)


def _tables(settings: Experiment) -> E2Tables | CamTables:
    table, labeler = settings.table, settings.labeler
    if isinstance(table, E2Table) and isinstance(labeler, LabelerOptions):
        return E2Tables(settings, table, labeler)
    if isinstance(table, CamTable) and isinstance(labeler, CamLabelerSettings):
        return CamTables(settings, table, labeler)
    raise E2camError(f"table={table.name} cannot use labeler={labeler.name}. Leave that out.")


def _write(made: Reproduction, caveats: Sequence[str], folder: Path) -> None:
    first, *others = made.documents
    documents = [replace(first, notes=[*first.notes, *caveats]), *others]
    for name, rows in {"results": made.rows, **made.more_rows}.items():
        write_csv(folder / f"{name}.csv", rows)
    write_atomically(folder / "table.md", "\n".join(part.markdown() for part in documents))
    write_atomically(folder / "table.tex", "\n".join(part.latex() for part in documents))
    made.draw(folder / made.figure)
