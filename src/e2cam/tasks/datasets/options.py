"""The options of a multiple-choice row, and the one that its gold answer picks."""

import ast
import json
import re
from itertools import takewhile
from string import ascii_lowercase, ascii_uppercase

from e2cam.io.files import Unreadable
from e2cam.tasks.datasets.row import Row, is_filled
from e2cam.tasks.grading.choices import canonical_letter, exact_choice, strip_labels

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_ARRAY = re.compile(rf"\[(?:(?:{_QUOTED.pattern})\s*+)++\]")  # NumPy prints no commas
_BEFORE_LABEL = re.compile(r"[,;]? (?=\(?[B-Z]\) )")
_LABELLED = re.compile(r"(?:option |choice )?\(?([a-z])(?:[).:] +(.+))?", re.IGNORECASE)
_NUMBERS = [str(number) for number in range(len(ascii_uppercase) + 1)]


def read_options(row: Row) -> tuple[str, ...]:
    """Empty where the row is not multiple choice."""
    cell = row.cell("choices")
    if not is_filled(cell):
        cell = _in_columns(row)
    elif isinstance(cell, str):
        cell = _in_text(cell.strip())
    if isinstance(cell, dict):
        cell = _in_object(cell)
    if cell == []:
        return ()
    for option in cell if isinstance(cell, list) else [cell]:
        if isinstance(option, Unreadable):
            raise row.error(f"an option {option.reason}")
    if not isinstance(cell, list | tuple) or not 2 <= len(cell) <= len(ascii_uppercase):
        raise row.error('choices must list 2 to 26 options. Write them as ["red", "green"].')
    if not all(isinstance(option, str | int | float) and is_filled(option) for option in cell):
        raise row.error("an option is empty or is not text. Fill it in or remove it.")
    return strip_labels([row.as_text("option", option) for option in cell])


def gold_letter(row: Row, answer: str, options: tuple[str, ...]) -> str:
    whole = re.sub(r"^(\d+)\.0$", r"\1", answer)  # pandas makes floats of whole numbers
    if not (letter := exact_choice(answer, options)):
        answer, letter = whole, exact_choice(whole, options) or _labelled(answer, options)
    if answer in _NUMBERS[: len(options) + 1]:  # data sets often give a position
        cause = "could be an option or its position" if letter else "could count from 0 or from 1"
    elif letter:
        return letter
    else:
        cause = "is none of the options"
    last = ascii_uppercase[len(options) - 1]
    raise row.error(f"the answer {answer[:60]!r} {cause}. Give a letter from A to {last}.")


def _labelled(answer: str, options: tuple[str, ...]) -> str | None:
    """The letter of "Option B", or of "B) neon" where B is neon."""
    if not (match := _LABELLED.fullmatch(answer)):
        return None
    letter = canonical_letter(match[1], options)
    return letter if not match[2] or exact_choice(match[2], options) == letter else None


def _in_text(cell: str) -> object:
    if not cell.startswith("["):
        for mark in "\n|":
            if mark in cell:
                return cell.split(mark)
        parts = _BEFORE_LABEL.split(cell)
        return parts if parts[1:] and strip_labels(parts) != tuple(parts) else cell.split(";")
    try:
        return json.loads(cell, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        pass
    try:
        if _ARRAY.fullmatch(cell):
            return list(map(ast.literal_eval, _QUOTED.findall(cell)))
        # pandas writes a list as Python does, where a missing comma would join two options.
        return None if re.search(r"['\"]\s+['\"]", cell) else ast.literal_eval(cell)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _in_object(cell: dict[str, object]) -> object:
    """`{"A": …, "B": …}`, or ARC's `{"label": ["A", "B"], "text": […]}`."""
    labels, texts = cell.get("label"), cell.get("text")
    if not (isinstance(labels, list) and isinstance(texts, list)):
        labels, texts = list(cell), list(cell.values())
    return texts if "".join(map(str, labels)).upper() == ascii_uppercase[: len(texts)] else None


def _in_columns(row: Row) -> list[object]:
    """The cells of columns A, B, … or option_a, … or choice_1, …, up to the last filled one."""
    words = ["choice", "option"]
    # Elsewhere, answer_1 and answer_2 may be two models' answers, or two that are both right.
    if row.column("answer") != "answer" and is_letter(row.text("answer")):
        words.append("answer")
    schemes = [("", list(ascii_lowercase))]
    schemes += [(word, ends) for word in words for ends in (schemes[0][1], _NUMBERS, _NUMBERS[1:])]
    for word, ends in schemes:
        names = takewhile(row.cells.__contains__, (word + end for end in ends))
        if len(cells := [row.cells[name] for name in names]) >= 2:
            while cells and not is_filled(cells[-1]):
                cells.pop()
            return cells
    return []


def is_letter(answer: str) -> bool:
    return bool(re.fullmatch(r"\s*\(?[A-J]\)?\s*", answer))
