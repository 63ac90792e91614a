import io
from datetime import date, datetime, time
from zipfile import ZipFile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from openpyxl.chart import BarChart

from e2cam.errors import E2camError
from e2cam.tasks.datasets.task_file import read_replies, read_tasks

HEADER = ("question", "answer")


def workbook(**sheets):
    """A cell is a value, or a pair of a value and its number format."""
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row, cells in enumerate(rows, 1):
            for column, cell in enumerate(cells, 1):
                value, shown_as = cell if isinstance(cell, tuple) else (cell, "General")
                sheet.cell(row, column, value).number_format = shown_as
    return book


def read(book, folder, name="tasks.xlsx"):
    book.save(folder / name)
    return read_tasks(folder / name)


def test_cells_are_read_as_their_author_meant(tmp_path):
    answers = [
        (0.1 + 0.2, "0.3"),
        (1e-7, "0.0000001"),
        (1.234, "1.234"),
        ("2,5", "2.5"),
        ((0.125, "0.0%"), "12.5"),
        ((12.5, '0.0"%"'), "12.5"),
        ((1250.5, "#,##0.00 [$€-407]"), "1250.5"),
        (0, "0"),
        (False, "FALSE"),
        ("None", "None"),
        ((date(2024, 3, 15), "dd/mm/yyyy"), "2024-03-15"),
        ((time(9, 30), "h:mm"), "9:30"),
    ]
    rows = [[(i, "000"), "Q", cell, "=1+1"] for i, (cell, _) in enumerate(answers)]
    tasks = read(workbook(Tasks=[["Week 1"], [], ["ID", *HEADER, "unused"], *rows]), tmp_path)
    assert [task.answer for task in tasks] == [expected for _, expected in answers]
    assert tasks[7].id == "007"


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("=1+1", "is a formula with no saved value"),
        ("#DIV/0!", "is the error #DIV/0!"),
        ((datetime(2026, 3, 4), "d-mmm"), "Excel also makes of 3/4"),
        ((time(3, 4), "h:mm"), "Excel also makes of 3/4"),
    ],
)
def test_a_doubtful_answer_or_option_is_refused_with_its_place(cell, cause, tmp_path):
    for rows in ([HEADER, ["Q", cell]], [[*HEADER, *"ABC"], ["Q", "A", 1, 2, cell]]):
        with pytest.raises(E2camError, match=rf"tasks\.xlsx, sheet 'Maths', row 2: .*{cause}"):
            read(workbook(Maths=rows), tmp_path)


def test_a_formula_gives_its_saved_value(tmp_path):
    unsaved = io.BytesIO()
    workbook(Tasks=[HEADER, ["Q", "=6*7"]]).save(unsaved)
    with ZipFile(unsaved) as before, ZipFile(tmp_path / "t.xlsx", "w") as after:
        for name in before.namelist():
            after.writestr(name, before.read(name).replace(b"</f><v />", b"</f><v>42</v>"))
    assert read_tasks(tmp_path / "t.xlsx")[0].answer == "42"


def test_the_one_visible_sheet_of_tasks_is_read_under_any_extension(tmp_path):
    book = workbook(Notes=[["See next"]], A=[HEADER, ["Q", 1]], B=[HEADER, ["Q", 2]], C=[HEADER])
    with pytest.raises(E2camError, match="sheets 'A' and 'B' each hold tasks"):
        read(book, tmp_path)
    book["A"].sheet_state = "hidden"
    assert [task.answer for task in read(book, tmp_path, "tasks.csv")] == ["2"]


def test_a_workbook_that_shows_only_a_chart_is_refused(tmp_path):
    book = workbook(Tasks=[HEADER, ["Q", 1]])
    book.create_chartsheet().add_chart(BarChart())
    book["Tasks"].sheet_state = "hidden"
    with pytest.raises(E2camError, match="Unhide"):
        read(book, tmp_path)


def test_a_merged_passage_belongs_to_each_of_its_questions(tmp_path):
    book = workbook(Tasks=[[*HEADER, "passage"], ["Q", 1, "P"], ["R", 2], [], ["S", 3]])
    book["Tasks"].merge_cells("C2:C4")
    assert [task.question for task in read(book, tmp_path)] == ["P\nQ", "P\nR", "S"]


def test_a_header_may_span_two_rows(tmp_path):
    book = workbook(Tasks=[["Question", "Options", None, "Answer"], [None, *"AB"], [*"QxyB"]])
    for area in ("A1:A2", "B1:C1", "D1:D2"):
        book["Tasks"].merge_cells(area)
    assert [task.choices for task in read(book, tmp_path)] == [("x", "y")]


def test_a_row_may_end_with_an_empty_reply(tmp_path):
    book = Workbook()
    for row in ([*HEADER, "reply"], ["Q", 1]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert [reply for _, reply in read_replies(tmp_path / "t.xlsx")] == [""]


@settings(max_examples=15)
@given(st.lists(st.decimals(-(10**9), 10**9, places=4), min_size=1))
def test_numbers_survive_being_stored_in_binary(tmp_path_factory, numbers):
    book = workbook(Tasks=[HEADER, *(["Q", float(number)] for number in numbers)])
    tasks = read(book, tmp_path_factory.getbasetemp())
    assert [type(n)(task.answer) for n, task in zip(numbers, tasks, strict=True)] == numbers
