"""Testing a program with the user's own command, in the file formats of CoderEval's runner."""

import json
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from subprocess import DEVNULL, TimeoutExpired, call
from tempfile import TemporaryDirectory, TemporaryFile

from pydantic import BaseModel, Field, StrictBool, ValidationError

from e2cam.errors import E2camError, describe_invalid
from e2cam.tasks.grading.harness import PASSED
from e2cam.tasks.task import Task

_PREDICTIONS = "predictions.jsonl"
_RESULTS = f"{_PREDICTIONS}_out.jsonl"
_TIMEOUT_SECONDS = 600


class _Verdict(BaseModel):
    is_pass: StrictBool


class _Results(BaseModel):
    id: str = Field(alias="_id")
    generate_results: list[_Verdict] = Field(max_length=1)


def command_words(command: str | Sequence[str]) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) else list(command)
    except ValueError as error:
        raise E2camError(f"Cannot read dataset.command: {error}. Correct it.") from error
    if not words or not shutil.which(words[0]):
        raise E2camError(
            f"dataset.command starts with {''.join(words[:1])!r}, which is not a program "
            "on this machine. Install it, or give its path."
        )
    is_placed = any("{predictions}" in word or "{folder}" in word for word in words)
    return words if is_placed else [*words, "{predictions}"]


def run_external_tests(words: list[str] | None, task: Task, program: str) -> str:
    """A fault of the command raises: only a verdict that it wrote can fail a program."""
    if words is None:
        raise E2camError(
            f"Task {task.id} cannot be graded here: CoderEval's tests run only in its authors' "
            "Docker image. Set dataset.command (for `e2cam reproduce`, codereval_command) to "
            "a command that runs them: see docs/tasks.md."
        )
    line = {"_id": task.id.rpartition("/")[2], "generate_results": [program]}
    with TemporaryDirectory(prefix="e2cam-", ignore_cleanup_errors=True) as folder:
        (path := Path(folder, _PREDICTIONS)).write_text(json.dumps(line) + "\n")
        _call([w.replace("{predictions}", str(path)).replace("{folder}", folder) for w in words])
        try:
            results = _Results.model_validate_json(Path(folder, _RESULTS).read_bytes())
        except OSError as error:
            raise _broken(f"left no readable {_RESULTS} beside {_PREDICTIONS}") from error
        except ValidationError as error:
            raise _broken(f"wrote a malformed {_RESULTS}: {describe_invalid(error)}") from error
    if results.id != line["_id"]:
        raise _broken(f"judged {results.id}, not {task.id}")
    if not results.generate_results:  # how the authors' runner reports a test that ran out of time
        return "timeout"
    return PASSED if results.generate_results[0].is_pass else "failed its tests"


def _call(words: list[str]) -> None:
    with TemporaryFile() as log:  # a pipe would stay open for as long as any child lives
        try:
            status = call(words, stdin=DEVNULL, stdout=log, stderr=log, timeout=_TIMEOUT_SECONDS)
        except TimeoutExpired:
            raise _broken(f"did not end within {_TIMEOUT_SECONDS:g} seconds") from None
        except OSError as error:
            raise _broken(f"could not start {words[0]}: {error.strerror}") from error
        if status:
            log.seek(max(0, log.seek(0, 2) - 600))
            said = " ".join(log.read().decode(errors="replace").split()) or "it said nothing"
            raise _broken(f"exited with status {status}: {said}")


def _broken(how: str) -> E2camError:
    return E2camError(
        f"The grading command {how}. Correct dataset.command; finished calls are stored."
    )
