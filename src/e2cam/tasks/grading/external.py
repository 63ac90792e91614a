"""Testing a program with the user's own command, in the file formats of CoderEval's runner."""

import json
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from pydantic import BaseModel, Field, StrictBool, ValidationError

from e2cam.errors import E2camError, describe_invalid
from e2cam.tasks.grading.harness import PASSED
from e2cam.tasks.task import Task

PREDICTIONS = "predictions.jsonl"
_RESULTS = f"{PREDICTIONS}_out.jsonl"
_FIX = "Correct dataset.command; finished calls are stored."


class _Verdict(BaseModel):
    is_pass: StrictBool


class _Results(BaseModel):
    id: str = Field(alias="_id")
    generate_results: list[_Verdict] = Field(max_length=1)


class ExternalTests:
    """A fault of the command raises: only a verdict that it wrote can fail a program."""

    def __init__(self, command: str | Sequence[str], timeout: float = 600) -> None:
        try:
            self._words = shlex.split(command) if isinstance(command, str) else list(command)
        except ValueError as error:
            raise E2camError(f"Cannot read dataset.command: {error}. Correct it.") from error
        if not self._words or not shutil.which(self._words[0]):
            raise E2camError(
                f"dataset.command starts with {''.join(self._words[:1])!r}, which is not a program "
                "on this machine. Install it, or give its path."
            )
        if not any("{predictions}" in word or "{folder}" in word for word in self._words):
            self._words.append("{predictions}")
        self._timeout = timeout

    def check(self, task: Task) -> None:
        """Raise unless the command gives a verdict."""
        self.run(task, f"def {task.entry_point}(*args, **kwargs):\n    raise NotImplementedError")

    def run(self, task: Task, program: str) -> str:
        with TemporaryDirectory(prefix="e2cam-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            line = {"_id": _authors_id(task), "generate_results": [program]}
            (folder / PREDICTIONS).write_text(json.dumps(line) + "\n")
            self._call(folder)
            verdicts = _read_verdicts(folder / _RESULTS, task)
        if not verdicts:  # how the authors' runner reports a test that ran out of time
            return "timeout"
        return PASSED if verdicts[0].is_pass else "failed its tests"

    def _call(self, folder: Path) -> None:
        words = [
            word.replace("{predictions}", str(folder / PREDICTIONS)).replace(
                "{folder}", str(folder)
            )
            for word in self._words
        ]
        with TemporaryFile() as log:  # a pipe would stay open for as long as any child lives
            try:
                status = subprocess.call(
                    words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=self._timeout
                )
            except subprocess.TimeoutExpired:
                raise E2camError(
                    f"The grading command did not end within {self._timeout:g} seconds. {_FIX}"
                ) from None
            except OSError as error:
                raise E2camError(f"Cannot start {words[0]}: {error.strerror}. {_FIX}") from error
            if status:
                log.seek(max(0, log.seek(0, 2) - 600))
                said = " ".join(log.read().decode(errors="replace").split()) or "it said nothing"
                raise E2camError(f"The grading command exited with status {status}: {said}. {_FIX}")


def _read_verdicts(path: Path, task: Task) -> list[_Verdict]:
    try:
        results = _Results.model_validate_json(path.read_bytes())
    except OSError as error:
        raise E2camError(
            f"The grading command left no readable {_RESULTS} beside {PREDICTIONS}. {_FIX}"
        ) from error
    except ValidationError as error:
        raise E2camError(
            f"The grading command's {_RESULTS} is malformed: {describe_invalid(error)}. {_FIX}"
        ) from error
    if results.id != _authors_id(task):
        raise E2camError(f"The grading command judged {results.id}, not {task.id}. {_FIX}")
    return results.generate_results


def _authors_id(task: Task) -> str:
    return task.id.rpartition("/")[2]
