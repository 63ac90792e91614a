"""`e2cam grade`."""

import asyncio
import json
import os
from collections.abc import Sequence

from e2cam.cli.datasets import FileSource
from e2cam.cli.output import exclusive, output_folder, record_run, say
from e2cam.cli.settings import CommandSettings, Sandbox
from e2cam.files import write_atomically
from e2cam.runtime.concurrency import for_each
from e2cam.tasks.grading import Grader
from e2cam.tasks.task import Grade, Task
from e2cam.tasks.task_file import read_replies

_FORMAT = "e2cam-grades/1"


class Settings(CommandSettings):
    dataset: FileSource
    sandbox: Sandbox


def run(settings: Settings) -> None:
    rows = read_replies(settings.dataset.path)
    grader = Grader(settings.sandbox)
    grader.check(task for task, _ in rows)
    source = str(settings.dataset.path.resolve())
    folder = output_folder(settings.out, "grade", settings.dataset.title, source)
    with exclusive(folder):
        grades = asyncio.run(_grade_all(grader, rows))
        lines = (
            {"format": _FORMAT, "id": t.id, "extracted": grade.extracted, "correct": grade.correct}
            for (t, _), grade in zip(rows, grades, strict=True)
        )
        record_run(folder, "grade", settings)
        write_atomically(folder / "grades.jsonl", "".join(json.dumps(x) + "\n" for x in lines))
    right, silent = sum(g.correct for g in grades), sum(g.extracted is None for g in grades)
    say(
        f"{right:,} of {len(grades):,} replies are correct ({100 * right / len(grades):.1f}%), and "
        f"{silent:,} give no answer: {folder / 'grades.jsonl'}"
    )


async def _grade_all(grader: Grader, rows: Sequence[tuple[Task, str]]) -> list[Grade]:
    grades: dict[int, Grade] = {}

    async def grade_row(index: int) -> None:
        grades[index] = await grader.grade(*rows[index])

    await for_each(range(len(rows)), grade_row, 2 * (os.cpu_count() or 1))
    return [grades[index] for index in range(len(rows))]
