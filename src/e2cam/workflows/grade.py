"""Grading recorded replies."""

import json
import os
from collections import Counter

from e2cam.errors import E2camError
from e2cam.io.console import say
from e2cam.io.files import write_atomically
from e2cam.io.locks import exclusive
from e2cam.runtime.concurrency import for_each
from e2cam.runtime.threads import block_on
from e2cam.tasks.datasets.sources import AnyDataset, TaskFile
from e2cam.tasks.datasets.task_file import read_replies
from e2cam.tasks.grading.answers import read_answer
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.sandbox.sandbox import Isolation
from e2cam.tasks.task import describe_task
from e2cam.workflows.command import CommandSettings, Result

_FORMAT = "e2cam-grades/1"


class GradeSettings(CommandSettings):
    command = "grade"

    dataset: AnyDataset
    sandbox: Isolation = "bubblewrap"  # or process, which does not isolate model-written code


def run(settings: GradeSettings) -> Result:
    if not isinstance(dataset := settings.dataset, TaskFile):
        raise E2camError("Give dataset.path=FILE, a task file with a `reply` in each row.")
    rows = read_replies(dataset.path, dataset.columns)
    folder = settings.folder(dataset.title, str(dataset.path.resolve()))
    say(describe_task(rows[0][0]))
    grader = Grader(settings.sandbox)
    grader.check(task for task, _ in rows)
    with exclusive(folder), settings.replacing(folder) as draft:
        grades = block_on(for_each(rows, lambda row: grader.grade(*row), 2 * (os.cpu_count() or 1)))
        readings = [read_answer(*row)[1] for row in rows]
        lines = (
            {"format": _FORMAT, "id": task.id}
            | {"extracted": grade.answer, "correct": grade.correct, "reading": reading}
            | ({} if grade.f1 is None else {"f1": grade.f1})
            for (task, _), grade, reading in zip(rows, grades, readings, strict=True)
        )
        write_atomically(draft / "grades.jsonl", "".join(json.dumps(x) + "\n" for x in lines))
    right, read = sum(g.correct for g in grades), Counter(readings)
    say(
        f"{right:,} of {len(grades):,} replies are correct ({100 * right / len(grades):.1f}%), and "
        f"{read['unreadable']:,} give no answer that can be read. {read['strict']:,} are "
        f"in the format that agents are asked for, and {read['fallback']:,} were read by the "
        f"fallback: {folder / 'grades.jsonl'}"
    )
    return Result(folder, value=grades)
