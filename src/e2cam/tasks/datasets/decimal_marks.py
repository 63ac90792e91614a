"""Whether a file's 1,250 is more than a thousand or less than two."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from e2cam.errors import E2camError
from e2cam.tasks.grading.markup import undress
from e2cam.tasks.grading.numeric import parse_number

_GROUP_OF_THREE = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL_COMMA = re.compile(r"[-+]?(?:[\d.]+,(?:\d{1,2}|\d{4,})|0,\d+)")
_DECIMAL_POINT = re.compile(r"[-+]?(?:[\d,]*\.(?:\d{1,2}|\d{4,})|0\.\d+)")
_WITH_COMMA = re.compile(r"[-+]?(?:\d{1,3}(?:[. ']\d{3})+|\d+),\d+(?:[eE][-+]?\d+)?")
_GROUPED_BY_POINTS = re.compile(r"[-+]?\d{1,3}(?:\.\d{3}){2,}")
_IP_ADDRESS = re.compile(r"[12]\d\d(?:\.[12]\d\d){3}")
_LOOKALIKES = str.maketrans("．’", ".'")  # of East Asian keyboards, and in Swiss 1’250
_INVISIBLE = re.compile("[\u200b-\u200f\u202a-\u202e\u2060\ufeff]")  # copied from web pages


@dataclass(frozen=True)
class DecimalMarks:
    """What a file shows of its habits."""

    commas: bool
    points: bool
    semicolons: bool  # spreadsheets separate cells so where the comma is the decimal mark

    @classmethod
    def of(cls, answers: Sequence[str], delimiter: str) -> Self:
        figures = list(map(_figure, answers))
        commas, points = (any(map(m.fullmatch, figures)) for m in (_DECIMAL_COMMA, _DECIMAL_POINT))
        return cls(commas, points, delimiter == ";")

    def parse(self, answer: str, is_stored_as_number: bool) -> str | None:
        """The answer's value, if it is a number."""
        figure = _figure(answer)
        if _GROUP_OF_THREE.fullmatch(figure):
            is_doubtful = self.commas or (self.semicolons and ("," in figure or not self.points))
            if is_doubtful and not is_stored_as_number:
                whole, rest = re.split(r"[.,]", figure)
                raise E2camError(
                    f"the answer {answer!r} is ambiguous in this file. "
                    f"Write {whole}{rest} or {whole}.{rest}0, whichever you mean."
                )
        elif _IP_ADDRESS.fullmatch(figure) and not self.commas:
            return None
        elif _WITH_COMMA.fullmatch(figure) or (
            (self.commas or self.semicolons) and _GROUPED_BY_POINTS.fullmatch(figure)
        ):
            return parse_number(re.sub(r"[. ']", "", figure).replace(",", "."))
        return parse_number(_plain(answer))


def _figure(answer: str) -> str:
    return undress(_plain(answer)).removesuffix("%").strip()


def _plain(answer: str) -> str:
    return _INVISIBLE.sub("", answer).translate(_LOOKALIKES)
