"""What a task file gives as the right answer: a number, a text, or one of a row's options."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from string import ascii_lowercase, ascii_uppercase

from e2cam.hashing import digest
from e2cam.io.files import Numeral
from e2cam.io.rows import is_filled
from e2cam.tasks.datasets.columns import Fields
from e2cam.tasks.grading.answers import normalise_text
from e2cam.tasks.grading.choices import canonical_letter, exact_choice
from e2cam.tasks.grading.markup import braced, undress
from e2cam.tasks.grading.maths import parse_number
from e2cam.tasks.grading.programs import parse
from e2cam.tasks.task import OR, Kind

_GROUP_OF_THREE = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL = {
    ",": re.compile(r"[-+]?(?:[\d.]+,(?:\d{1,2}|\d{4,})|0,\d+)"),
    ".": re.compile(r"[-+]?(?:[\d,]*\.(?:\d{1,2}|\d{4,})|0\.\d+)"),
}
_WITH_COMMA = re.compile(r"[-+]?(?:\d{1,3}(?:[. ']\d{3})+|\d+),\d+(?:[eE][-+]?\d+)?")
# Not an IP address.
_GROUPED_BY_POINTS = re.compile(r"(?![12]\d\d(?:\.[12]\d\d){3}$)[-+]?\d{1,3}(?:\.\d{3}){2,}")
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:DIV/0|NULL|NUM|REF|SPILL|VALUE)!)")
_BARE_BOX = re.compile(r"\\(?:boxed|fbox)(?: +|(?=\d))([^\s{$][^\s$]*?)(?=\$|\\[)\]]|\.?(?:\s|$))")
_LONGEST_SOLUTION = 12  # words; a longer text in that column is working, not an answer

LETTER = re.compile(r"\(?[A-J]\)?")
_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")[\s,]*""")
_BEFORE_LABEL = re.compile(r"[,;]? (?=\(?[B-Z]\) )")
_IN_QUESTION = re.compile(r"(?s)(.*\S)\s+(\(?A[).] .*\s\(?[B-Z][).] [^\n]*)(.*)")
_LABELLED = re.compile(r"\(?([a-z])[).:] +(.+)", re.IGNORECASE)
_WRONG = re.compile(r"(?:(?:incorrect|wrong)(?:answer|option)|distractor)(?:\d+|(s))")
_NUMBERS = [str(number) for number in range(len(ascii_uppercase) + 1)]
_MAX_LABELS = 5  # on one option: AQuA has "A)A)59"


def decimal_marks(answers: Sequence[str]) -> set[str]:
    """Those that a file's answers are seen to use."""
    figures = list(map(_figure, answers))
    return {mark for mark, number in _DECIMAL.items() if any(map(number.fullmatch, figures))}


def read_value(row: Fields, marks: set[str]) -> tuple[Kind, str]:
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


def strip_labels(options: Sequence[str]) -> tuple[str, ...]:
    """Drop "A)", "B)", … for as long as every option opens with its own."""
    options = tuple(option.strip() for option in options)
    for _ in range(_MAX_LABELS):
        labels = [
            re.match(rf"\(?{letter}(?:\)|[.:] )\s*(?=\S)", option, re.IGNORECASE)
            for letter, option in zip(ascii_uppercase, options, strict=False)
        ]
        rest = tuple(label.string[label.end() :] for label in labels if label)
        if len(rest) < len(options):
            break
        options = rest
    return options


def read_options(row: Fields, question: str, answer: str) -> tuple[str, tuple[str, ...], str]:
    """The question, the options and the answer, with labels of the file's own made letters."""
    cell = row.cell("choices")
    if isinstance(cell, str):
        cell = _in_text(cell.strip()) if is_filled(cell) else None
    if isinstance(cell, list) and cell and all(isinstance(item, dict) for item in cell):
        cell = {item.get("label"): item.get("text") for item in cell}
    if isinstance(cell, dict):  # {"A": …, "B": …}, or ARC's {"label": ["1", "2"], "text": […]}
        labels, texts = cell.get("label", list(cell)), cell.get("text", list(cell.values()))
        labels = [str(label).upper() for label in labels] if isinstance(labels, list) else []
        letters = dict(zip(labels, ascii_uppercase, strict=False))
        cell, answer = texts, letters.get(answer.upper(), answer)
    if not (cell := cell or _in_columns(row, answer)):
        if wrong := _wrong_answers(row):  # GPQA. Its right answer must not always come first.
            cell = sorted([answer, *wrong], key=lambda text: digest("option", question, text))
            answer = ascii_uppercase[cell.index(answer) % len(ascii_uppercase)]
        elif LETTER.fullmatch(answer) and (parts := _IN_QUESTION.fullmatch(question)):  # BBH
            cell = _in_text(parts[2])
            listed = cell if isinstance(cell, list) else []
            if not listed[1:] or strip_labels(listed)[0] == listed[0].strip():
                return question, (), answer
            question = parts[1] + parts[3]
        else:
            return question, (), answer
    if isinstance(cell, list) and "+" in row.column["choices"]:
        cell = _without_empty_end(cell)
    if not isinstance(cell, list) or not 2 <= len(cell) <= len(ascii_uppercase):
        raise row.error('choices must list 2 to 26 options. Write them as ["red", "green"].')
    if not all(map(is_filled, options := [row.as_text("option", option) for option in cell])):
        raise row.error("an option is empty. Fill it in or remove it.")
    return question, strip_labels(options), answer


def first_position(rows: Sequence[tuple[Fields, tuple[str, ...], str]]) -> int | None:
    """0 or 1 where a file's answers are the positions of options, and it shows how they count."""
    if not rows or not all(answer in _NUMBERS[: len(options) + 1] for _, options, answer in rows):
        return None
    is_mmlu = {"subject", "choices", "answer"} <= rows[0][0].cells.keys()  # as on Hugging Face
    if not is_mmlu and all(answer in options for _, options, answer in rows):
        return None
    has_zero = any(answer == "0" for *_, answer in rows)
    has_last = any(int(answer) == len(options) for _, options, answer in rows)
    return int(has_last) if has_zero != has_last or (is_mmlu and not has_zero) else None


def read_letter(row: Fields, options: tuple[str, ...], answer: str, first: int | None) -> str:
    if first is not None:
        return ascii_uppercase[int(answer) - first]
    letter = exact_choice(answer, options) or exact_choice(row.text("answer"), options)
    if labelled := not letter and _LABELLED.fullmatch(answer):  # "B) neon", where B is neon
        letter = canonical_letter(labelled[1], options)
        letter = letter if letter == exact_choice(labelled[2], options) else None
    if answer in _NUMBERS[: len(options) + 1]:
        cause = "could be an option or its position" if letter else "could count from 0 or from 1"
    elif letter:
        return letter
    else:
        cause = "is none of the options"
    last = ascii_uppercase[len(options) - 1]
    raise row.error(f"the answer {answer[:60]!r} {cause}. Give a letter from A to {last}.")


def _in_text(cell: str) -> object:
    if not cell.startswith("["):
        if mark := next((mark for mark in "\n|" if mark in cell), None):
            return cell.split(mark)
        parts = _BEFORE_LABEL.split(cell)
        return parts if parts[1:] and strip_labels(parts) != tuple(parts) else cell.split(";")
    with suppress(ValueError, RecursionError):
        return json.loads(cell, parse_int=str, parse_float=str)
    # pandas writes a list as Python does, and NumPy leaves out its commas.
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        tree = parse(_QUOTED.sub(r"\1,", cell))
        return ast.literal_eval(tree.body[0].value)  # type: ignore[union-attr]
    return cell


def _in_columns(row: Fields, answer: str) -> list[object]:
    """The cells of columns A, B, … or option_a, … or choice_1, …"""
    # Elsewhere, answer_1 and answer_2 may be two models' answers, or two that are both right.
    words = ["choice", "option"]
    words += ["answer"] if row.column["answer"] != "answer" and LETTER.fullmatch(answer) else []
    endings = (list(ascii_lowercase), _NUMBERS, _NUMBERS[1:])
    for word, ends in [("", endings[0]), *((word, ends) for word in words for ends in endings)]:
        names = takewhile(row.cells.__contains__, (word + end for end in ends))
        if len(cells := [row.cells[name] for name in names]) >= 2:
            return _without_empty_end(cells)
    return []


def _without_empty_end(cells: list[object]) -> list[object]:
    return cells[: max((i for i, cell in enumerate(cells, 1) if is_filled(cell)), default=0)]


def _wrong_answers(row: Fields) -> list[str]:
    cells: list[object] = []
    for name, cell in row.cells.items():
        if match := _WRONG.fullmatch(name):
            cells += cell if isinstance(cell, list) else [] if match[1] else [cell]
    return [row.as_text("option", cell).strip() for cell in cells if is_filled(cell)]
