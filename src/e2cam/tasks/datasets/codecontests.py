"""CodeContests: a pinned sample of its training problems, or a file in the publisher's format."""

import io
import re
import tarfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self

from pydantic import BaseModel, Field, model_validator

from e2cam.tasks.datasets.benchmarks import Splits, split_shuffled
from e2cam.tasks.datasets.columns import read_records
from e2cam.tasks.datasets.pinned import read_pinned
from e2cam.tasks.grading.stdio import outputs_match, pack_tests
from e2cam.tasks.task import Task

SAMPLE = "codecontests/train_sample_300.tar.gz"
_INSTRUCTION = "Write a Python 3 program that reads standard input and writes standard output."
# The sections after the description were added later, and their examples include hidden tests.
_DESCRIPTION = re.compile(r"\n## Description\n(.*?)\n## (?:Categories|Source)\n", re.DOTALL)
_CONTEST_PLACE = re.compile(r"^\d+_\w+\. | ?\((?:easy|medium|hard)[^)]*\)$", re.IGNORECASE)
# Found by running contestants' solutions. The first has lost an empty line of input, and the
# others hold tests of another problem.
_FAULTY_TESTS = ("1056_d_", "1118_f1_", "1176_e_", "1264_c_", "1324_f_")
_UNSAID_SEVERAL_OUTPUTS = ("407_a_", "749_b_", "1076_d_", "1325_c_", "1391_e_")
_PYTHON_3 = ("3", "PYTHON3")  # the publisher's number for it, and its name

# Only its wording tells how a problem is judged.
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n\n")
_INTERACTIVE = re.compile(
    r"\binteractive (?:problem|task)|\b(?:problem|task) is interactive|^Interaction$|\bfflush\b",
    re.IGNORECASE | re.MULTILINE,
)
_WRITE = r"\b(?:print|output)(?:s|ed|ing)?\b"
_SEVERAL = re.compile(
    rf"{_WRITE}(?: out)?\W+(?:\w+\W+){{0,3}}?(?:any|arbitrary)\b(?! (?:case|register|extra))"
    rf"|{_WRITE}.*\b(?:any|arbitrary) order|\b(?:any|arbitrary) order.*{_WRITE}"
    r"|\bif\b.*\b(?:multiple|several|many|more than one)\b.*\b(?:answer|solution)s?\b.*"
    r"\bany(?: one)?(?: of|\W*$| (?:will|is)\b)"
    r"|\bany (?:\w+ ){1,3}(?:will be|is) accepted",
    re.IGNORECASE,
)
_ACCURACY = re.compile(r"\b(?:error|(?:in)?accura\w+|precision|differs?)\b", re.IGNORECASE)
# 10^{-6}, 10^-6, 1e-6, and "10 - 6", which is what became of a superscript.
_SMALL_POWER = re.compile(r"\b(?:10 ?\^? ?[{(]? ?|1e)[-−] ?(\d{1,2})\b", re.IGNORECASE)


class ContestProblem(NamedTuple):
    task: Task
    title: str  # shared by a problem's copies in two divisions, and by its easy and hard versions
    gradable: bool  # by comparing a program's output with the expected one


class _Tests(BaseModel):
    input: list[str] = []
    output: list[str] = []

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.input) != len(self.output):
            raise ValueError(f"there are {len(self.input)} inputs and {len(self.output)} outputs")
        return self


class _Solutions(BaseModel):
    language: list[str] = []
    solution: list[str] = []


class _ContestRecord(BaseModel):
    name: str = Field(min_length=1)
    description: str = Field(min_length=1)
    public_tests: _Tests
    private_tests: _Tests = _Tests()
    generated_tests: _Tests = _Tests()
    solutions: _Solutions = _Solutions()
    input_file: str = ""
    output_file: str = ""


def contest_problems(path: Path | None = None) -> list[ContestProblem]:
    """All of them, with those that neither split holds."""
    return list(_from_file(path) if path else _from_sample())


def contest_splits(problems: Iterable[ContestProblem]) -> Splits:
    kept: dict[str, ContestProblem] = {}
    for problem in problems:
        if problem.gradable:
            kept.setdefault(problem.task.question, problem)
    titles = {problem.task.id: problem.title for problem in kept.values()}
    return split_shuffled([problem.task for problem in kept.values()], lambda task: titles[task.id])


def _from_sample() -> Iterator[ContestProblem]:
    folders: defaultdict[str, dict[str, str]] = defaultdict(dict)
    with tarfile.open(fileobj=io.BytesIO(read_pinned(SAMPLE))) as tar:
        for member in tar:
            if file := tar.extractfile(member):
                _, _, folder, *_, name = PurePosixPath(member.name).parts
                folders[folder][name] = file.read().decode()
    for folder, files in sorted(folders.items()):
        page = files["PROBLEM.md"]
        numbers = sorted(int(m[1]) for name in files if (m := re.match(r"input_(\d+)", name)))
        tests = [(files[f"input_{n}.txt"], files[f"output_{n}.txt"]) for n in numbers]
        title = page.partition("\n")[0].removeprefix("# ")
        is_fit = not folder.startswith(_FAULTY_TESTS + _UNSAID_SEVERAL_OUTPUTS)
        yield _problem(folder, title, _DESCRIPTION.findall(page)[0], tests, "", is_fit)


def _from_file(path: Path) -> Iterator[ContestProblem]:
    for record in read_records(path, _ContestRecord, unique="name"):
        groups = (record.public_tests, record.private_tests, record.generated_tests)
        tests = [pair for group in groups for pair in zip(group.input, group.output, strict=True)]
        solutions = zip(record.solutions.language, record.solutions.solution, strict=False)
        solution = next((code for language, code in solutions if language in _PYTHON_3), "")
        is_fit = not (record.input_file or record.output_file)
        yield _problem(record.name, record.name, record.description, tests, solution, is_fit)


def _problem(
    name: str, title: str, description: str, tests: list[tuple[str, str]], answer: str, is_fit: bool
) -> ContestProblem:
    question = f"{description.strip()}\n\n{_INSTRUCTION}"
    tolerance, outputs = stated_tolerance(description), dict(tests)
    # Two outputs for one input show what a statement can leave unsaid.
    disagree = not all(outputs_match(outputs[given], wanted, tolerance) for given, wanted in tests)
    # Where no output is expected, a program that does nothing would pass.
    has_tests = any(wanted.strip() for wanted in outputs.values())
    is_open = disagree or allows_several_outputs(description) or _INTERACTIVE.search(description)
    test = pack_tests(tests, tolerance)
    task = Task(f"codecontests/{name}", "code", "code", question, answer, test=test)
    title = _CONTEST_PLACE.sub("", title).casefold()
    return ContestProblem(task, title, gradable=is_fit and has_tests and not is_open)


def allows_several_outputs(statement: str) -> bool:
    return any(map(_SEVERAL.search, _SENTENCE_END.split(statement)))


def stated_tolerance(statement: str) -> float | None:
    for sentence in _SENTENCE_END.split(statement):
        if _ACCURACY.search(sentence) and (power := _SMALL_POWER.search(sentence)):
            return 10.0 ** -int(power[1])
    return None
