"""Committed files name public tasks by id and digest, and hold none of their text."""

import hashlib
import re
import runpy
import subprocess
from pathlib import Path

import pytest

from e2cam.errors import E2camError
from e2cam.tasks.datasets.benchmarks import BENCHMARKS, SPARE, humaneval_problems
from e2cam.tasks.datasets.codecontests import contest_problems
from e2cam.tasks.datasets.codereval import codereval_problems
from e2cam.tasks.datasets.mbpp import mbpp_problems

ROOT = Path(__file__).parents[1]
CAM = ROOT / "data" / "examples" / "cam"
SHORTEST, RUN = 7, 10  # words of a line that counts when whole, and of a run that always does
# Whole lines of HumanEval's prompts, which anyone writes with no thought of them.
STOCK = ("if the input list is empty return 0", "one two three four five six seven eight nine")
WORD = re.compile(r"[^\W_]+")


def runs(words, length):
    return zip(*(words[start:] for start in range(length)), strict=False)


def quotations(files, texts):
    """Whatever the case, the punctuation and the escapes. Rows of numbers are nobody's text."""
    words = {name: WORD.findall(re.sub(r"\\[nt]", " ", text).lower()) for name, text in files}
    known = {run for own in words.values() for run in runs(own, SHORTEST)}
    joined = {name: f" {' '.join(own)} " for name, own in words.items()}
    for task_id, text in texts:
        for line in map(WORD.findall, text.lower().splitlines()):
            if known.isdisjoint(runs(line, SHORTEST)) or " ".join(line) in STOCK:
                continue
            for run in runs(line, min(RUN, len(line))):
                is_prose = sum(word.isalpha() and len(word) > 1 for word in run) > len(run) / 2
                if is_prose and run[:SHORTEST] in known:
                    quoted = f" {' '.join(run)} "
                    yield from ((name, task_id) for name in joined if quoted in joined[name])


def public_texts():
    tasks = humaneval_problems() + codereval_problems()
    tasks += mbpp_problems("full") + mbpp_problems("sanitized")
    for benchmark in BENCHMARKS.values():
        tasks += [task for split in benchmark().values() for task in split]
    tasks += [task for spare in SPARE.values() for task in spare()]
    for task in {(task.id, task.question): task for task in tasks}.values():
        yield task.id, "\n".join([task.question, *(document.text for document in task.documents)])
    for task in (problem.task for problem in contest_problems()):
        yield task.id, re.sub(r"Write a Python 3 program that .*", "", task.question)  # our words


def test_a_quotation_is_found_however_it_is_written():
    asked = [("long", "If a gull flies nine miles an hour, how far does it get by noon?")]
    asked.append(("short", "def wings(n):\n    Write a function to count all wings."))
    files = {
        "json": r'"Q:\nIF A GULL flies nine\nmiles an hour: how far"',
        "whole line": "# write a function to count all wings",
        "a phrase": "a gull flies nine miles an hour, how",
    }
    assert set(quotations(files.items(), asked)) == {("json", "long"), ("whole line", "short")}


@pytest.mark.slow
def test_no_committed_file_quotes_a_benchmark(data_dir):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    names = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    paths = (ROOT / name for name in names if not name.endswith((".png", ".safetensors", ".ckpt")))
    files = [(str(p), p.read_text("utf-8", "replace")) for p in paths if p.is_file()]
    assert sorted(set(quotations(files, public_texts()))) == []


@pytest.mark.usefixtures("data_dir")
@pytest.mark.parametrize(
    ("file", "sha256"),
    [
        (CAM / "labels" / "without_text.jsonl", "be0fce1d5d490c6c"),
        (ROOT / "data" / "results" / "cam_corruptions.csv", "e0e4cd9ede43bbbf"),
    ],
    ids=["labels", "corruptions"],
)
def test_what_quoted_mbpp_is_restored_as_it_was_measured(file, sha256):
    script = runpy.run_path(str(CAM / "quotations.py"))
    problems = script["problem_texts"]()
    restored = script["rewritten"](file, script["restorer"](problems))
    assert hashlib.sha256(restored.encode()).hexdigest().startswith(sha256)
    changed = {name: text + " " for name, text in problems.items()}
    with pytest.raises(E2camError, match="its digest differs"):
        script["rewritten"](file, script["restorer"](changed))
