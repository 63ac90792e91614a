"""The layouts that the field's data sets and harnesses use."""

import asyncio
import gzip
import json
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet

import e2cam
from e2cam.errors import E2camError
from e2cam.tasks.datasets.task_file import read_replies, read_tasks
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.task import Task, describe_task

GAS, OPTIONS = "Which is a gas?", ["iron", "neon", "clay"]
NEON = Task("1", "choice", "knowledge", GAS, "B", tuple(OPTIONS))


@pytest.fixture(params=["jsonl", "gzip", "parquet"])
def read(request, tmp_path):
    def read(*rows, **columns):
        path, content = tmp_path / "tasks", "\n".join(map(json.dumps, rows)).encode()
        path.write_bytes(gzip.compress(content) if request.param == "gzip" else content)
        if request.param == "parquet":
            parquet.write_table(pa.Table.from_pylist(rows), path)
        return e2cam.read_tasks(path, columns=columns)

    return read


def is_right(task, reply):
    return asyncio.run(Grader().grade(task, reply)).correct


LISTED = [{"text": text, "label": label} for text, label in zip(OPTIONS, "123", strict=True)]


@pytest.mark.parametrize(
    "row",
    [
        {"question": GAS, "choices": {"text": OPTIONS, "label": [*"123"]}, "answerKey": "2"},
        {"question_stem": GAS, "choices": {"text": OPTIONS, "label": [*"ABC"]}, "answerKey": "B"},
        {"question": {"stem": GAS, "choices": LISTED}, "answerKey": "2"},
        {"question": GAS, "subject": "x", "choices": OPTIONS, "answer": 1},
        {"question": GAS, "options": OPTIONS, "answer": "B", "answer_index": 1},
        {"input": GAS, "choices": OPTIONS, "target": ["(B)"]},
        {"input": f"{GAS}\n(A) iron\n(B) neon\n(C) clay", "target": "(B)"},
        {"input": f"{GAS}\nA. iron\nB. neon\nC. clay", "ideal": "B"},
        {"input": f"{GAS} (A) iron (B) neon (C) clay", "ideal": "B"},
    ],
)
def test_multiple_choice(row, read):
    assert read(row) == [NEON]


INPUTS = Path(__file__).with_name("inputs") / "tasks"


@pytest.mark.parametrize(
    ("name", "shown", "right", "wrong"),
    [
        *((name, "(D)", ["neon"], "iron") for name in ("gpqa", "arc_digit_labels", "mmlu_hf")),
        ("openai_evals_plain", "2 x 3", ["6"], "5"),
        ("inspect_chat", "Where is the cup?", ["shelf"], "rack"),
        ("inspect_targets", "cup", ["shelf", "rack"], "box"),
        ("mbpp_hf", "def neg", ["\ndef neg(x): return -x"], "\ndef neg(x): return x"),
        ("passage_in_article", "Tobin stayed to mend", ["B"], "A"),
        ("foreign_domain", "6 times 7", ["42"], "41"),
        ("unbraced_box", "3 times 3", ["9"], "3"),
    ],
)
def test_files_as_other_tools_write_them(name, shown, right, wrong):
    for task in read_tasks(INPUTS / f"{name}.jsonl"):
        assert shown in task.statement
        assert all(is_right(task, f"Answer: {answer}") for answer in right)
        assert not is_right(task, f"Answer: {wrong}")


def test_a_file_from_the_hub_and_replies_to_bbh():
    rows = parquet.read_table(INPUTS / "hub.parquet").to_pylist()
    assert [t.question for t in read_tasks(INPUTS / "hub.parquet")] == [r["question"] for r in rows]
    assert [is_right(*pair) for pair in read_replies(INPUTS / "bbh_replies.jsonl")] == [True] * 4


@pytest.mark.parametrize("box", [r"$\boxed 12$.", r"\boxed12.", r"\(\fbox{12}\)", r"\boxed {12}"])
def test_a_solution_may_box_its_answer_in_any_way(box, read):
    assert read({"problem": "3 x 4?", "solution": f"So 3 fours make {box}"})[0].answer == "12"


def test_letters_in_a_question_need_not_be_options(read):
    (task,) = read({"question": "Is vitamin A. or vitamin C. in limes?", "answer": "C"})
    assert (task.kind, task.answer) == ("text", "C")


@pytest.mark.parametrize(
    ("answers", "letters"), [((0, 1), "AB"), ((3, 1), "CA"), (("0", "2"), "AC")]
)
def test_a_file_shows_how_it_counts_positions(answers, letters, read):
    tasks = read(*({"question": GAS, "choices": OPTIONS, "label": answer} for answer in answers))
    assert "".join(task.answer for task in tasks) == letters


def test_mmlu_counts_from_zero_among_numbers_too(read):
    (task,) = read({"question": "1 + 1?", "subject": "x", "choices": [*"1234"], "answer": 1})
    assert task.answer == "B"


@pytest.mark.parametrize("answers", [(1, 2), (0, 3)])
def test_positions_that_could_count_either_way_are_refused(answers, read):
    with pytest.raises(E2camError, match="could count from 0 or from 1"):
        read(*({"question": GAS, "choices": OPTIONS, "answer": answer} for answer in answers))


@pytest.mark.parametrize(
    "wrong",
    [
        {"Incorrect Answer 1": "iron", "Incorrect Answer 2": "clay\n"},
        {"distractor1": "iron", "distractor2": "clay"},
        {"incorrect_answers": ["iron", "clay"]},
    ],
)
def test_a_right_answer_is_shuffled_among_its_wrong_ones(wrong, read):
    tasks = read(*({"Question": f"Gas {i}?", "Correct Answer": "neon"} | wrong for i in range(9)))
    assert all(sorted(task.choices) == sorted(OPTIONS) for task in tasks)
    assert all(is_right(task, "Answer: neon") for task in tasks)
    assert "".join(task.answer for task in tasks) == "CCACBACAB"  # a new order would cost calls


@pytest.mark.parametrize(
    ("chat", "question"),
    [
        ([("user", "Where?")], "Where?"),
        ([("user", [{"type": "text", "text": "Where?"}])], "Where?"),
        ([("system", "Be brief."), ("user", "Where?")], "Be brief.\nWhere?"),
        ([("user", "A?"), ("assistant", "a"), ("user", "B?")], "user: A?\nassistant: a\nuser: B?"),
    ],
)
def test_a_chat_is_the_question(chat, question, read):
    messages = [{"role": role, "content": content} for role, content in chat]
    assert read({"input": messages, "ideal": "x"})[0].question == question


def test_any_of_a_list_of_answers_is_right(read):
    for row in ({"target": ["shelf", "the rack"]}, {"answers": {"text": ["shelf", "rack"]}}):
        (task,) = read({"input": "Where?"} | row)
        assert [is_right(task, f"Answer: {a}") for a in ("shelf", "rack", "box")] == [1, 1, 0]
    (task,) = read({"input": "A root of 4?", "ideal": [2, -2]})
    assert [is_right(task, f"Answer: {a}") for a in ("2.0", "-2", "4")] == [1, 1, 0]


@pytest.mark.parametrize("text", ["text", "prompt"])
def test_mbpp(text, read):
    tests = ["assert neg(1) == -1", "assert math.isclose(neg(2), -2)"]
    (task,) = read(
        {"task_id": 7, text: "Negate.", "code": "def neg(x): return -x", "test_list": tests}
    )
    assert (task.id, task.entry_point) == ("7", "neg")
    assert tests[0] in task.question
    assert tests[1] not in task.question
    assert [is_right(task, f"def neg(y): return {value}") for value in ("-y", "-1")] == [1, 0]


def test_other_columns_are_mapped(read):
    row = {"Stem": GAS, "opa": "iron", "opb": "neon", "opc": "clay", "opd": "", "answer": "no"}
    columns = {"question": "stem", "choices": ["opa", "opb", "opc", "opd"], "answer": "meta.key"}
    assert read(row | {"meta": {"key": "B"}}, **columns) == [NEON]
    with pytest.raises(E2camError, match=r"there is no column 'steem'\. Did you mean 'stem'"):
        read(row, question="steem")
    with pytest.raises(E2camError, match="Did you mean 'question'"):
        read(row, questoin="stem")
    with pytest.raises(E2camError, match=r"no question.*dataset\.columns\.question=NAME"):
        read(row)


def test_mapped_columns_find_the_header_of_a_table(tmp_path):
    (tmp_path / "t.csv").write_text("Woche 1\n\nText;Frage;Lösung\nAnn hat 2.;Wie viele?;2\n")
    columns = {"context": "Text", "question": "Frage", "answer": "Lösung"}
    (task,) = read_tasks(tmp_path / "t.csv", columns)
    assert (task.question, task.answer) == ("Ann hat 2.\nWie viele?", "2")


@pytest.mark.parametrize(
    "content",
    ["question\nWhy?", "Questions\n\nid,question,answer\n1,Why?,\n", '[{"prompt": "Why?"}]'],
)
def test_a_file_needs_no_answers(content, tmp_path, warnings):
    (tmp_path / "t").write_text(content)
    (task,) = read_tasks(tmp_path / "t")
    assert task == Task("1", "text", "knowledge", "Why?")
    assert "there is no answer" in warnings()[0]
    assert describe_task(task).endswith("No answer is given.")
    assert Grader().needs_reference(task)


def test_a_description_shows_what_agents_see_and_what_is_right():
    lines = ["Task 1 (choice):", GAS, "(A) iron", "(B) neon", "(C) clay", "Right answer: B"]
    assert describe_task(NEON) == "\n  ".join(lines)


@pytest.mark.parametrize("column", [0, 5, ["question", 3]])
def test_a_column_given_by_its_position_is_refused(read, column):
    with pytest.raises(e2cam.E2camError, match="column of question by its name"):
        read({"question": "q", "answer": "1"}, question=column)
