"""From a manifest to a table's files, whether it is finished, stopped or rebuilt."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from e2cam.errors import E2camError
from e2cam.experiments.tables.cam_tables import FURTHER, cam_reproduction
from e2cam.experiments.tables.e2_tables import e2_reproduction
from e2cam.experiments.tables.manifest import FILE_NAME, Manifest
from e2cam.experiments.tables.reproduction import Reproduction, Results
from e2cam.io.console import say
from e2cam.io.files import write_atomically, write_csv, write_json
from e2cam.io.locks import in_turn
from e2cam.report.tables import document_table
from e2cam.workflows.command import CommandSettings

TEXTS = ("results.csv", "table.md", "table.tex")
_FIGURES = ("changes", "pareto", "curve", "panels", "heat_map")
_OPTIONAL = {  # files that only some tables have
    *(f"{name}.{kind}" for name in _FIGURES for kind in ("png", "pdf")),
    *(f"{name}.csv" for name in (*FURTHER, "marks")),
}


def print_table(
    manifest: Manifest, folder: Path, made_by: CommandSettings, notes: Sequence[str] = ()
) -> Reproduction | None:
    """None where there is nothing to print yet. An unfinished table gives way to a fuller one."""
    with in_turn(folder / "table"):  # shards print one table
        results, earlier = Results(manifest), _earlier(folder)
        earlier = earlier if earlier and earlier.job == manifest.job else None
        if earlier and not results.is_finished and results.runs < earlier.runs:
            manifest, results = earlier, Results(earlier)
        is_cam = manifest.name.startswith("cam_")
        if not (made := cam_reproduction(results) if is_cam else e2_reproduction(results)):
            return None
        files = {f"{name}.csv": rows for name, rows in made.more_rows.items()}
        own = {*files, made.figure, made.figure.replace(".png", ".pdf")}
        # Another table's files would seem to belong to this one, were they left beside it.
        with made_by.replacing(folder, [FILE_NAME, *(_OPTIONAL - own)], notes) as draft:
            state = {"runs": results.runs, "stopped": not results.is_finished}
            write_json(draft / FILE_NAME, manifest.model_dump(mode="json") | state)
            for name, rows in {"results.csv": made.rows, **files}.items():
                write_csv(draft / name, rows)
            write_atomically(draft / "table.md", "\n".join(d.markdown() for d in made.documents))
            write_atomically(draft / "table.tex", "\n".join(d.latex() for d in made.documents))
            made.draw(draft / made.figure)
            for name in (*TEXTS, *own) if earlier and earlier.stopped else ():
                (folder / name).unlink(missing_ok=True)  # no result to set aside
    return made


def show(made: Reproduction, folder: Path) -> None:
    say(document_table(made.overview))
    for note in made.overview.notes:
        say(note)
    say(f"results.csv, table.md, table.tex and {made.figure} (also as PDF) are in {folder}")


def _earlier(folder: Path) -> Manifest | None:
    with suppress(OSError, E2camError):
        return Manifest.parse((folder / FILE_NAME).read_bytes(), folder)
    return None
