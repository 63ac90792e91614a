import csv
import gzip
import io
import json
import re
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from e2cam.errors import E2camError
from e2cam.tasks.datasets import doubts
from e2cam.tasks.datasets.task_file import read_replies, read_tasks
from e2cam.tasks.task import Task

CAFE = Task("1", "number", "maths", "Café, tea?", "2.5")
CODE = {"prompt": "def f():\n", "test": "assert f()", "entry_point": "f"}


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", 'id,question,answer\n1,"Café, tea?",2.5\n'),
        ("t.CSV", '\ufeff ID ,Question,Final Answer,\r\n,,,\r\n\r\n1.0,"Café, tea?",$2.50,\r\n'),
        ("t.csv", 'question, answer\n"Café, tea?", "5/2"'),
        ("t.csv", "sep=;\nMy tasks;\nproblem;target\nCafé, tea?;2,5\n"),
        ("t.txt", "input\tsolution\nCafé, tea?\t\\frac{5}{2}\n".encode("utf-16")),
        ("t.jsonl", '\n{"id": 1, "question": "Café, tea?", "answer": 2.5}\r\n\r\n'),
        ("t.json", '{"question": "Café, tea?", "answer": "5 / 2 = 2.5\\n#### 2.5"}'),
        ("t.json", '[{"Question": "Café, tea?", "answer": [2.5], "choices": null}]'),
        ("t.json", '{"version": 2, "tasks": [{"question": "Café, tea?", "answer": "2.5"}]}'),
        ("t.json", 'question,answer\n"Café, tea?",2.5\n'),
        ("t.xlsx", 'question,answer\n"Café, tea?",\u200b2.5\n'),
        ("t.csv", 'Task,Expected\nQuestion,Answer\n"Café, tea?",2.5\n'),
        ("t.csv", 'question,answer\n\n\ufeffAnswer,Question\n2.5,"Café, tea?"\n'),
        ("t.json", '{"problem": "Café, tea?", "solution": "Halve 5.\\nSo $\\\\boxed{2.5}$."}'),
        ("t.json", '{"question": "Café, tea?", "answer": 2.5, "answer": 2.5}'),
        ("t.json", '{"question": "Café, tea?", "answer": 2.5, "note": "a", "note": "b"}'),
        ("t.json", '{"problem": "Café, tea?", "answer": 2.5, "sources": [{"page": 1}]}'),
        (
            "t.json",
            '{"task": "sums", "label": "v2", "rows": [{"input": "Café, tea?", "gold": 2.5}]}',
        ),
        ("t.json", '{"1": {"question": "Café, tea?", "answer": 2.5}}'),
        ("t.csv", 'Question #,Problem,Answer,Notes,Notes\n7,"Café, tea?",2.5,a,b\n'),
        ("t.csv", 'Questions,Answers\n"Café, tea?",\uff12\uff0e\uff15\n'),
        ("t.csv", 'question,answer,source,type\n"Café, tea?",2.5,gold,problem\n'),
        ("t.csv", "Task;Test\n\nquestion;answer;Notes, test, id\nCafé, tea?;2.5;\n"),
        ("t.csv", '```csv\nquestion,answer\n"Café, tea?",2.5\n```\n'),
        ("t.md", "| question | answer |\n|---|--:|\n| Café, tea? | 2.5 |\n"),
    ],
)
def test_ordinary_variations_give_the_same_task(name, content, save):
    assert read_tasks(save(name, content)) == [CAFE]


@pytest.mark.parametrize(
    "content",
    [
        '{"question": "Q", "choices": ["1", "None"], "answer": "B"}',
        '{"question": "Q", "options": ["A)1", "B)None"], "correct": "(b)"}',
        '{"question": "Q", "choices": {"A": 1, "B": "None"}, "answer": "None"}',
        'question,choices,answer\nQ,"[""1"", ""None""]",B',
        "question,choices,answer\nQ,\"['1', 'None']\",B",
        "question,choices,answer\nQ,1 | None,B",
        "question,A,B,C,answer\nQ,1,None,,B",
        "question,Option 1,Option 2,answer\nQ,1,None,B",
        "Question,Answer A,Answer B,Correct answer\nQ,1,None,B",
        "question,choices,answer\nQ,['1' 'None'],Option B",
        "question,choices,answer\nQ,1; None,B) None",
        'question,choices,answer\nQ,"A) 1, B) None",B',
        '{"question": "Q", "choices": {"text": [1,"None"], "label": ["A","B"]}, "answerKey": "B"}',
    ],
)
def test_ways_to_write_choices(content, save):
    expected = Task("1", "choice", "knowledge", "Q", "B", ("1", "None"))
    assert read_tasks(save("t.txt", content)) == [expected]


@pytest.mark.parametrize(
    ("columns", "question"),
    [
        ({"Body": "Ann has 2."}, "Ann has 2.\nHow many?"),
        *(
            ({name: "Ann has 2."}, "Ann has 2.\nHow many?")
            for name in ("context", "Article", "narrative", "story", "text", "instruction")
        ),
        ({"article": "a-17", "text": "How many? 2"}, "How many?"),
        ({"passage": ["Ann has 2.", "Bob has 0."]}, "Ann has 2.\nBob has 0.\nHow many?"),
        ({"context": None, "body": "How many?"}, "How many?"),
    ],
)
def test_a_context_goes_before_its_question(columns, question, save):
    row = {**columns, "Question": "How many?", "Answer": 2}
    assert read_tasks(save("t.json", json.dumps(row)))[0].question == question


def test_each_row_has_its_own_kind_and_domain(save):
    rows = [
        {"question": "Q", "answer": "None"},
        {"question": "Q", "answer": "1914-1918"},
        {"question": "Q", "answer": 1945, "domain": "Knowledge"},
        {"question": "Q", "answer": "2\\sqrt{2}"},
        CODE,
    ]
    tasks = read_tasks(save("t.json", json.dumps(rows)))
    assert [task.kind for task in tasks] == ["text", "text", "number", "number", "code"]
    assert [task.domain for task in tasks] == ["knowledge"] * 3 + ["maths", "code"]


@pytest.mark.parametrize(
    "content",
    [
        '{"id": ["a", "b"], "question": ["Q", "R"], "answer": [1, 2]}',
        '{"id": {"0": "a", "1": "b"}, "input": {"0": "Q", "1": "R"}, "gold": {"1": 2, "0": 1}}',
        '{"a": {"question": "Q", "answer": 1}, "x": {"ID": "b", "question": "R", "answer": 2}}',
    ],
)
def test_json_by_column_or_by_id(content, save):
    tasks = read_tasks(save("t.json", content))
    assert [(t.id, t.question, t.answer) for t in tasks] == [("a", "Q", "1"), ("b", "R", "2")]


@pytest.mark.parametrize(
    ("content", "question", "answer"),
    [
        ("question;answer\nQ;192.168.100.200", "Q", "192.168.100.200"),
        ("question,answer\nJäääär?,2".encode("utf-16-le"), "Jäääär?", "2"),
        ("question,answer,answer_1,answer_2\nQ,B,A,B", "Q", "B"),
        ("instruction,input,solution,answers\nAdd.,2 3,5,6", "2 3", "5"),
        (json.dumps(CODE | {"expected_output": "1"}), CODE["prompt"], ""),
    ],
)
def test_what_the_first_release_read_is_read_alike(content, question, answer, save):
    """If this fails, users' stored calls would be paid for again."""
    (task,) = read_tasks(save("t.txt", content))
    assert (task.question, task.answer, task.choices) == (question, answer, ())


LONG = "Ann has two pens. " * 20


@pytest.mark.parametrize(
    ("content", "cause", "column"),
    [
        *(
            (f"question,answer\nQ,1\nQ,{odd}", "row 3: the answer .* is no number", "answer")
            for odd in ("NaN", "n/a", "(5.00)", "4-Mar", "#WERT!", "$-")
        ),
        ("question,opa,opb,answer\nQ,x,y,B\nQ,x,y,A", "the answer is a letter", "answer"),
        ("question,answer 1,answer 2,correct\nQ,x,y,2", "agents do not see answer_1", "correct"),
        ("problem,solution,label\nQ,5,sums", "the answer is read from 'label'", "label"),
        ("question,answer\nQ,1.23457E+11", "Excel seems to have rounded", None),
        ("question,answer\nQ,1\nTotal,1", "row 3: 'Total' is no question", None),
        (r'{"question": "\frac{4}{2}?", "answer": 2}', "JSON reads", None),
        (f"question,lore,answer\nWho is in the story?,{LONG},Ann", "columns.context=lore", None),
    ],
)
def test_a_reading_that_would_give_wrong_labels_is_refused(content, cause, column, save):
    with pytest.raises(E2camError, match=cause):
        read_tasks(save("t.txt", content))
    if column:
        assert read_tasks(save("t.txt", content), {"answer": column})


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("question,answer\nQ,1\nQ,3rd", "row 3: the answer '3rd' is compared as text"),
        (f"question,lore,answer\nQ,{LONG},1\nQ,{LONG},1", "row 2 and 1 more: agents do not see"),
        (f"question,rationale,answer\nQ,{LONG},1\nQ,,5 km", None),
        ("question,answer\nQ,Lima\nQ,Apollo 11\nQ,C\nQ,None\nQ,2", None),
    ],
)
def test_a_doubtful_reading_gets_one_warning(content, warning, save, monkeypatch):
    warned = []
    monkeypatch.setattr(doubts._log, "warning", lambda form, *values: warned.append(form % values))
    read_tasks(save("t.txt", content))
    assert [f"t.txt, {warning}" in text for text in warned] == [True] * bool(warning)


def test_stray_quotes_in_a_tsv_file_lose_no_row(save):
    header = "question\tanswer\tnote\n"
    for rows in ('"Hi\t2\nA 5"\t3\tx', 'Q\t1\t"a\nR\t2\tb"'):
        with pytest.raises(E2camError, match=r"row 2: .* seems to hold the next row"):
            read_tasks(save("t.tsv", header + rows))
    (task,) = read_tasks(save("t.tsv", header + '"Run:\n\tx\n\t\ty"\t3\t'))
    assert task.question == "Run:\n\tx\n\t\ty"


def test_numbers_keep_every_digit(save):
    (task,) = read_tasks(save("t.jsonl", '{"question": "Q", "answer": 12345678901234567890.5}'))
    assert task.answer == "12345678901234567890.5"


@pytest.mark.parametrize(
    ("delimiter", "answers", "values"),
    [
        (",", "1,000|1.250|1,000.5|1’250.5", "1000 1.25 1000.5 1250.5"),
        (";", "1,5|1.250,50 €|1 250,5|3,14159 %|0,125", "1.5 1250.5 1250.5 3.14159 0.125"),
        (";", "1.000.000|1,2345E+03", "1000000 1234.5"),
        (";", "2.5|1.250", "2.5 1.25"),
    ],
)
def test_a_file_shows_its_decimal_mark(delimiter, answers, values, save):
    rows = [f'Q{delimiter}"{answer}"' for answer in answers.split("|")]
    tasks = read_tasks(save("t.csv", "\n".join([f"question{delimiter}answer", *rows])))
    assert [(task.kind, task.answer) for task in tasks] == [("number", v) for v in values.split()]


@pytest.mark.parametrize("word", ["None", "NA", "N/A", "NaN", "null"])
def test_a_word_for_nothing_is_an_answer_and_an_option(word, save):
    path = save("t.csv", f"question,A,B,answer\nQ,x,{word},{word}\nQ,,,{word}\n")
    choice, text = read_tasks(path)
    assert (choice.choices, choice.answer, text.answer) == (("x", word), "B", word)


def test_a_tsv_file_need_not_quote(save):
    (task,) = read_tasks(save("t.tsv", 'question\tanswer\n"Hi" has how many letters?\t2\n'))
    assert task.question == '"Hi" has how many letters?'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("question,answer\n", "no rows"),
        ("What is 1+1?,2\n", "no header row"),
        ("id,question,anser\n1,Q,2", "row 2: there is no answer; found only: id, question, anser"),
        ("question,answer\nQ,1\n\nQ,\n", "row 4: the answer is empty"),
        ("question,answer\nQ,1,250\n", "row 2: it has 3 cells"),
        ('question,answer\nQ,1\n"Q,2\nQ,3\n', "row 3: a quoted cell"),
        ("question;answer\nQ;1,250\n", "row 2: the answer '1,250' is ambiguous"),
        ("question;answer\nQ;2,5\nQ;1.250\n", "row 3: the answer '1.250' is ambiguous"),
        ("question;answer\nQ;1.250 €\n", "row 2: the answer '1.250 €' is ambiguous"),
        ('question,answer\nQ,"1,000"\nQ,"1,5"\n', "row 2: .*Write 1000 or 1.0000"),
        ("question,answer,note\nQ,1,\nQ,1,250,\n", "row 3: it has 4 cells"),
        ("question,answer,note\nQ,1,\nAdd 1, then 2,3,\n", "row 3: it has 4 cells"),
        ("question,answer\nQ,#DIV/0!\n", "row 2: the answer is the error #DIV/0!"),
        (f"problem,solution\nQ,{'She adds one more. ' * 4}\n", "final answer alone"),
        (
            '\n{"question": "Q", "answer": 1, "answer": 2}',
            "line 2: the answer is given twice",
        ),
        ('{"question": "Q", "choices": {"A": 1, "B": 2, "B": 3}, "answer": "A"}', "given twice"),
        ("question,answer\nСколько?,2\n".encode("cp1251"), "Save it as UTF-8"),
        ("question,answer\nCafé,2\n".encode() + b"Th\xe9,3", "Save it as UTF-8"),
        (b"\xd0\xcf\x11\xe0", "an xls file"),
        (b"PK\x03\x04", "damaged, or is no xlsx workbook"),
        ("id,question,answer\n7,Q,1\n7,R,2\n", "row 3: row 2 has the id '7' too"),
        ("question,answer,Answer\nQ,1,2\n", "row 2: the answer is given twice"),
        ("question,answer,domain\nQ,1,knowlege\n", "Did you mean 'knowledge'"),
        ("question,choices,answer\nQ,x|y,C\n", "letter from A to B"),
        ("question,choices,answer\nQ,x|y,B) x\n", "none of the options"),
        ("question,choices,answer\nQ,x|y,1.0\n", "could count from 0 or from 1"),
        ("question,choices,answer\nQ,x|y,1\n", "could count from 0 or from 1"),
        ('{"question": "Q", "choices": [1, 2], "answer": 1}', "could be an option or its position"),
        ("question,choices,answer\nQ,x y,A\n", "2 to 26 options"),
        ("question,A,B,C,answer\nQ,x,,z,A\n", "an option is empty"),
        ('{"question": "Q", "answer": 1}\n{"question": }', "line 2: not valid JSON"),
        ('{"question": "Q", "answer": 1}\n\n[1]', "line 3: expected an object"),
        ('[{"question": "Q", "answer": {"a": 1}}]', "item 1: the answer is an object"),
        ('{"question": "Q", "choices": ["x", "y", "z"], "answer": ["A", "B"]}', "none of the op"),
        ("question,answer\nCafé,2\n".encode("cp1252"), "line 2: the text is not Unicode"),
        (gzip.compress(b"question,answer", mtime=0)[:-9], "is damaged"),
        ('// Week 1\n{"question": "Q", "answer": 1}', "line 1: not valid JSON"),
        (b"PAR1 and no more", "is damaged"),
        ('{"input": [{"role": "user", "content": [{"image": "a"}]}], "target": 1}', "an object"),
        ('{"messages": [{"role": "assistant", "content": "4"}]}', "ends with the assistant's"),
        ('{"question": "Q", "answer": "First add.\\nIt is 2."}', "final answer alone"),
        (json.dumps(CODE | {"entry_point": ""}), "the entry_point is empty"),
        (json.dumps(CODE | {"test": "assert f("}), "not valid Python"),
        (json.dumps(CODE | {"test": "def verify():\n    assert f()"}), "would pass any program"),
    ],
)
def test_bad_input_names_the_file_the_row_and_the_cause(content, message, save):
    with pytest.raises(E2camError, match=rf"tasks\.txt.*{message}"):
        read_tasks(save("tasks.txt", content))


def test_replies_may_be_empty_and_share_a_task(save):
    path = save("r.csv", "id,question,answer,reply\n1,Q,2,Answer: 2\n1,Q,2,\n")
    assert [reply for _, reply in read_replies(path)] == ["Answer: 2", ""]
    with pytest.raises(E2camError, match="no reply"):
        read_replies(save("t.csv", "question,answer\nQ,2\n"))


QUESTIONS = st.text('ab é,;|\t"\n\u2028', max_size=20).map(lambda text: f"Q{text}?")


@given(st.lists(st.tuples(QUESTIONS, st.integers()), min_size=1), st.sampled_from(",;\t"))
def test_tables_and_json_lines_round_trip(tmp_path_factory, rows, delimiter):
    table = io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([("question", "answer"), *rows])
    lines = [json.dumps({"question": q, "answer": a}, ensure_ascii=False) for q, a in rows]
    path = tmp_path_factory.getbasetemp() / "round_trip.txt"
    for content in (table.getvalue(), "\n".join(lines)):
        path.write_bytes(content.encode())
        is_tsv = content.startswith("question\t")
        if is_tsv and any("\n" in q and re.search(r"\S\t", q) for q, _ in rows):
            with pytest.raises(E2camError, match="save the file as CSV"):  # as with stray quotes
                read_tasks(path)
        else:
            assert [(task.question, int(task.answer)) for task in read_tasks(path)] == rows


@given(
    st.lists(st.tuples(QUESTIONS, st.integers(-(10**9), 10**9)), min_size=1, max_size=4),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([str.upper, str.title, " {} ".format]),
    st.sampled_from([("question", "answer"), ("problem", "solution"), ("input", "target")]),
    st.sampled_from(["", "My tasks;\n;\n", "sep=;\n"]),
)
def test_a_continental_export_gives_the_same_numbers(
    tmp_path_factory, rows, encoding, line_end, style, names, title
):
    swapped = str.maketrans(",.", ".,")
    cells = [(q, f"{Decimal(cents) / 100:,.2f}".translate(swapped)) for q, cents in rows]
    table = io.StringIO()
    writer = csv.writer(table, delimiter=";", lineterminator="\n")
    writer.writerows([map(style, names), (), *cells, ("", "")])
    path = tmp_path_factory.getbasetemp() / "export.csv"
    path.write_bytes((title + table.getvalue()).replace("\n", line_end).encode(encoding))
    assert [(task.question, Decimal(task.answer) * 100) for task in read_tasks(path)] == rows


STARTS = ["question,answer\n", "id;question;choices;answer\n", '{"question": "Q", "answer": ', "["]
PIECES = [*',;"\n[]{}:|\0\\é1A', '"choices"', '"test"', "null", "1,250", "\\boxed{", "\\ud800"]


@given(st.sampled_from(STARTS), st.lists(st.sampled_from(PIECES), max_size=12))
def test_any_file_gives_tasks_or_a_message_that_names_it(tmp_path_factory, start, pieces):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_bytes("".join([start, *pieces]).encode())
    try:
        outcome = all(task.id and task.question for task in read_tasks(path))
    except E2camError as error:
        outcome = str(error).startswith(str(path))
    assert outcome
