"""What all figures share. They are drawn with no display."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from e2cam.evaluation.plan import EXPLAINER, RANDOM, UNPRUNED
from e2cam.io.files import write_atomically

Style = tuple[str, str]  # a colour and a marker
_FIXED: dict[str, Style] = {
    UNPRUNED: ("#444444", "s"),
    EXPLAINER: ("#0072b2", "o"),
    RANDOM: ("#d55e00", "^"),
}
COLUMN, PAGE = 3.3, 6.9  # the widths of a two-column paper, in inches
_PRINT: dict[Any, Any] = {
    "font.size": 7,
    "axes.titlesize": 7,
    "legend.fontsize": 6,
    "legend.frameon": False,
    "lines.markersize": 3,
    "lines.linewidth": 1,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}
_SPARE = (
    *(("#009e73", "D"), ("#cc79a7", "v"), ("#e69f00", "P"), ("#56b4e9", "X"), ("#7f3c8d", "*")),
    *(("#8c564b", "p"), ("#999999", "h"), ("#bcbd22", "<")),
)


def arm_styles(arms: Iterable[str]) -> dict[str, Style]:
    spare = cycle(_SPARE)
    return {arm: _FIXED.get(arm) or next(spare) for arm in dict.fromkeys(arms)}


def arm_name(arm: str) -> str:
    return "unpruned" if arm == UNPRUNED else arm


@contextmanager
def saved_figure(path: Path, size: tuple[float, float], in_print: bool = False) -> Iterator[Figure]:
    """`in_print` gives it a paper's small type, and saves it as PDF too."""
    style = _PRINT if in_print else {}
    with matplotlib.rc_context({**style, "text.parse_math": False}):  # a dollar sign is not TeX
        figure = Figure(figsize=size, layout="constrained")
        yield figure
        figure.savefig(image := io.BytesIO(), format="png", dpi=250 if in_print else 130)
        write_atomically(path, image.getvalue())
        if in_print:
            figure.savefig(image := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
            write_atomically(path.with_suffix(".pdf"), image.getvalue())
