"""Grading recorded replies."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from e2cam.errors import E2camError
from e2cam.io.files import write_atomically
from e2cam.runtime.blocking import block_on
from e2cam.runtime.concurrency import for_each
from e2cam.tasks.datasets.task_file import read_replies, read_replies_to
from e2cam.tasks.grading.answers import extract_answer
from e2cam.tasks.grading.external import PREDICTIONS, predictions_text
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.task import Grade, Task, describe_task
from e2cam.workflows.output.console import say
from e2cam.workflows.output.folders import exclusive
from e2cam.workflows.output.naming import output_folder
from e2cam.workflows.output.run_record import record_run
from e2cam.workflows.result import Result
from e2cam.workflows.settings.common import CommandSettings, Sandbox, UserPath
from e2cam.workflows.settings.datasets import CodeBenchmark, CoderEval, TaskFile

_FORMAT = "e2cam-grades/1"


class Settings(CommandSettings):
    dataset: Annotated[TaskFile | CodeBenchmark, Field(discriminator="name")]
    replies: UserPath | None
    sandbox: Sandbox


def run(settings: Settings) -> Result:
    dataset = settings.dataset
    source, rows = _read(settings)
    folder = output_folder(settings.out, "grade", dataset.title, str(source.resolve()))
    if isinstance(dataset, CoderEval):  # first, so that they can be tested on another machine
        _write_predictions(folder, rows)
    if isinstance(dataset, TaskFile):
        say(describe_task(rows[0][0]))
    grader = Grader(settings.sandbox, command=getattr(dataset, "command", None))
    grader.check(task for task, _ in rows)
    with exclusive(folder):
        grades = block_on(_grade_all(grader, rows))
        lines = (
            {"format": _FORMAT, "id": task.id}
            | {"extracted": grade.extracted, "correct": grade.correct, "reading": grade.reading}
            | ({} if grade.f1 is None else {"f1": grade.f1})
            for (task, _), grade in zip(rows, grades, strict=True)
        )
        record_run(folder, "grade", settings)
        write_atomically(folder / "grades.jsonl", "".join(json.dumps(x) + "\n" for x in lines))
    right, readings = sum(g.correct for g in grades), Counter(g.reading for g in grades)
    say(
        f"{right:,} of {len(grades):,} replies are correct ({100 * right / len(grades):.1f}%), and "
        f"{readings['unreadable']:,} give no answer that can be read. {readings['strict']:,} are "
        f"in the format that agents are asked for, and {readings['fallback']:,} were read by the "
        f"fallback: {folder / 'grades.jsonl'}"
    )
    return Result(folder, value=grades)


def _read(settings: Settings) -> tuple[Path, list[tuple[Task, str]]]:
    dataset, replies = settings.dataset, settings.replies
    if isinstance(dataset, TaskFile):
        if replies:
            raise E2camError("A task file holds its own replies. Leave out replies=….")
        return dataset.path, read_replies(dataset.path, dataset.columns)
    if replies is None:
        raise E2camError("Give replies=FILE, with an id and a reply in each row.")
    return replies, read_replies_to(dataset.problems(), replies)


def _write_predictions(folder: Path, rows: Sequence[tuple[Task, str]]) -> None:
    # A reply with no program must still fail there, and so count towards pass@k.
    none = "raise NotImplementedError"
    programs = ((task, extract_answer(task, reply) or none) for task, reply in rows)
    with exclusive(folder):
        write_atomically(folder / PREDICTIONS, predictions_text(programs))
    say(f"The programs, in the format of CoderEval's runner: {folder / PREDICTIONS}")


async def _grade_all(grader: Grader, rows: Sequence[tuple[Task, str]]) -> list[Grade]:
    grades: dict[int, Grade] = {}

    async def grade_row(index: int) -> None:
        grades[index] = await grader.grade(*rows[index])

    await for_each(range(len(rows)), grade_row, 2 * (os.cpu_count() or 1))
    return [grades[index] for index in range(len(rows))]
