"""What a task file's answer says, where it is a number or a text."""

import re
from collections.abc import Sequence

from e2cam.io.files import Numeral
from e2cam.tasks.datasets.columns import Fields
from e2cam.tasks.grading.answers import normalise_text
from e2cam.tasks.grading.markup import braced, undress
from e2cam.tasks.grading.maths import parse_number
from e2cam.tasks.task import OR, Kind

_GROUP_OF_THREE = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL = {
    ",": re.compile(r"[-+]?(?:[\d.]+,(?:\d{1,2}|\d{4,})|0,\d+)"),
    ".": re.compile(r"[-+]?(?:[\d,]*\.(?:\d{1,2}|\d{4,})|0\.\d+)"),
}
_WITH_COMMA = re.compile(r"[-+]?(?:\d{1,3}(?:[. ']\d{3})+|\d+),\d+(?:[eE][-+]?\d+)?")
_GROUPED_BY_POINTS = re.compile(
    r"(?![12]\d\d(?:\.[12]\d\d){3}$)[-+]?\d{1,3}(?:\.\d{3}){2,}"
)  # no IP
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:DIV/0|NULL|NUM|REF|SPILL|VALUE)!)")
_BARE_BOX = re.compile(r"\\(?:boxed|fbox)(?: +|(?=\d))([^\s{$][^\s$]*?)(?=\$|\\[)\]]|\.?(?:\s|$))")
_LONGEST_SOLUTION = 12  # words; a longer text in that column is working, not an answer


def decimal_marks(answers: Sequence[str]) -> set[str]:
    """Those that a file's answers are seen to use."""
    figures = list(map(_figure, answers))
    return {mark for mark, number in _DECIMAL.items() if any(map(number.fullmatch, figures))}


def read_gold(row: Fields, marks: set[str]) -> tuple[Kind, str]:
    """Of a list of answers, any is right."""
    cells = cell if isinstance(cell := row.cell("answer"), list) else [cell]
    answers = [_result(row.as_text("answer", cell).strip()) for cell in cells]
    numbers = [_number(row, *pair, marks) for pair in zip(answers, cells, strict=True)]
    if None not in numbers:
        return "number", OR.join(dict.fromkeys(filter(None, numbers)))
    for answer in answers:
        if row.row.delimiter and _SPREADSHEET_ERROR.fullmatch(answer):
            raise row.error(f"the answer is the error {answer}. Correct the cell.")
        is_working = row.column["answer"] == "solution" and len(answer.split()) > _LONGEST_SOLUTION
        if "\n" in answer or is_working or normalise_text(answer) is None:
            raise row.error(
                f"the answer {answer[:60]!r} cannot be matched against a reply. "
                "Give the final answer alone, on one line."
            )
    return "text", OR.join(dict.fromkeys(answers))


def _number(row: Fields, answer: str, cell: object, marks: set[str]) -> str | None:
    # Spreadsheets separate cells with semicolons where the comma is the decimal mark.
    figure, semicolons = _figure(answer), row.row.delimiter == ";"
    if _GROUP_OF_THREE.fullmatch(figure):
        is_doubtful = "," in marks or (semicolons and ("," in figure or "." not in marks))
        if is_doubtful and not isinstance(cell, Numeral):
            whole, rest = re.split(r"[.,]", figure)
            raise row.error(
                f"the answer {answer!r} is ambiguous in this file. "
                f"Write {whole}{rest} or {whole}.{rest}0, whichever you mean."
            )
    elif _WITH_COMMA.fullmatch(figure) or (
        ("," in marks or semicolons) and _GROUPED_BY_POINTS.fullmatch(figure)
    ):
        return parse_number(re.sub(r"[. ']", "", figure).replace(",", "."))
    return parse_number(answer)


def _result(solution: str) -> str:
    """GSM8K's worked solutions end in `#### 18`, and MATH's hold a `\\boxed{18}`."""
    answer = _BARE_BOX.sub(r"\\boxed{\1}", solution.rpartition("#### ")[2])
    answer = re.sub(r"\\(?:boxed|fbox) *\{", r"\\boxed{", answer)
    working, box, rest = answer.rpartition("\\boxed{")
    return braced(rest).strip() if box and re.search(r"\w", working) else answer


def _figure(answer: str) -> str:
    return undress(answer).removesuffix("%").strip()
