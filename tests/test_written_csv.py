import csv

from e2cam.io.files import write_csv


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "- item"]
    plain = ["-1.5", "+2", "-1e-05", "E25+N20", 'a,"b"\nc', ""]
    cells = [*formulas, *plain, "a\rb", -1.23456, -0.0001, -3, None]
    write_csv(tmp_path / "t.csv", [{"=name": cell, "n": 1} for cell in cells])
    with (tmp_path / "t.csv").open(newline="") as file:
        written = [name for name, _ in csv.reader(file)]
    quoted = [f"'{text}" for text in ["=name", *formulas]]
    assert written == [*quoted, *plain, "a\nb", "-1.235", "0.0", "-3", ""]
