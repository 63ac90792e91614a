import asyncio
import csv
import json
from dataclasses import replace

import pytest
from reading import BIRTHPLACE

import e2cam
from e2cam.tasks.datasets.benchmarks import is_guessable, load_benchmark
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.task import TaskDocument

GIVEN = ["Plain.", {"Title": "Ada", "text": "It's hers.", "supporting": True}]
READ = (TaskDocument("Plain."), TaskDocument("It's hers.", "Ada", supporting=True))


def grade(task, reply):
    return asyncio.run(Grader().grade(task, reply))


def task_file(folder, *cells, name="documents"):
    rows = [{"question": f"Who {n}?", "answer": "Ada", name: cell} for n, cell in enumerate(cells)]
    (path := folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.mark.parametrize("spell", [json.dumps, repr])
@pytest.mark.parametrize("delimiter", [",", ";"])
def test_a_spreadsheet_gives_the_same_documents_as_json(tmp_path, spell, delimiter):
    with (path := tmp_path / "tasks.csv").open("w", newline="") as file:
        rows = [["Question", "Answer", "Documents"], ["Who 0?", "Ada", spell(GIVEN)]]
        csv.writer(file, delimiter=delimiter).writerows(rows)
    (task,) = e2cam.read_tasks(path)
    assert (task.kind, task.documents) == ("span", READ)
    assert [task] == e2cam.read_tasks(task_file(tmp_path, GIVEN))
    assert task == e2cam.make_task("Who 0?", "Ada", documents=GIVEN, id="1")


def test_a_context_that_is_dealt_stays_out_of_the_question(tmp_path):
    (task,) = e2cam.read_tasks(task_file(tmp_path, GIVEN, name="context"), {"documents": "context"})
    assert (task.statement, task.documents) == ("Who 0?", READ)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("one | two", "not a list"),
        ({"title": ["Ada"], "sentences": [["Hers."]]}, "not a list"),
        ([], "no documents, and other rows have some"),
        (["Fine.", {"title": "Ada"}], "document 2 has no text"),
        ([["Ada", ["Hers."]]], "document 1 has no text"),
        ([{"text": "Hers.", "supporting": "perhaps"}], "document 1 has the mark 'perhaps'"),
    ],
)
def test_bad_documents_are_refused_with_their_row(tmp_path, cell, cause):
    with pytest.raises(e2cam.E2camError, match=f"line 2: .*{cause}"):
        e2cam.read_tasks(task_file(tmp_path, GIVEN, cell))


@pytest.mark.parametrize(
    ("gold", "reply", "correct", "f1"),
    [
        ("Port Wren", "Answer: the **port** wren.", True, 1),
        ("Port Wren", "Answer: Port Wren (a town)", False, 0.8),
        ("Port Wren", "Wren", False, 2 / 3),
        ("Port Wren", "Answer:", False, 0),
        ("yes", "Answer: yes, both are", False, 0),
        ("The The", "Answer: The The", True, 1),
    ],
)
def test_spans_get_exact_match_and_token_f1(gold, reply, correct, f1):
    found = grade(replace(BIRTHPLACE, answer=gold), reply)
    assert (found.correct, found.f1) == (correct, pytest.approx(f1))


@pytest.mark.parametrize(
    ("question", "answer", "guessable"),
    [
        ("Are both from Port Wren?", "yes", True),
        ("Which is older, Salt Road or The Mill?", "The Mill", True),
        ("What nationality is its director?", "Dutch", True),
        ("Where was the director of Salt Road born?", "Alt", False),
    ],
)
def test_which_answers_can_be_guessed(question, answer, guessable):
    assert is_guessable(replace(BIRTHPLACE, question=question, answer=answer)) == guessable


@pytest.mark.parametrize(("name", "four"), [("two_wiki", 105), ("hotpotqa", 0)])
def test_the_benchmarks_have_their_marks_and_share_no_question(data_dir, name, four):
    train, test = (load_benchmark(name, split) for split in ("calibration", "test"))
    assert len({task.question for task in train + test}) == 1000
    marked = [sum(document.supporting for document in task.documents) for task in test]
    assert (marked.count(2), marked.count(4)) == (500 - four, four)
