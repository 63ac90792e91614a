"""What all figures share: a paper's widths and type, and no display. And a training's curves."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from math import nan
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from e2cam.evaluation.plan import EXPLAINER, RANDOM
from e2cam.io.files import write_atomically

Style = tuple[str, str]  # a colour and a marker
_FIXED: dict[str, Style] = {EXPLAINER: ("#0072b2", "o"), RANDOM: ("#d55e00", "^")}
COLUMN, PAGE = 3.3, 6.9  # the widths of a two-column paper, in inches
_PRINT: dict[Any, Any] = {
    "font.size": 7,
    "axes.titlesize": 7,
    "legend.fontsize": 6,
    "legend.frameon": False,
    "lines.markersize": 3,
    "lines.linewidth": 1,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "text.parse_math": False,  # a dollar sign is not TeX
}
_SPARE = (
    *(("#009e73", "D"), ("#cc79a7", "v"), ("#e69f00", "P"), ("#56b4e9", "X"), ("#7f3c8d", "*")),
    *(("#8c564b", "p"), ("#999999", "h"), ("#bcbd22", "<")),
)


def arm_styles(arms: Iterable[str]) -> dict[str, Style]:
    spare = cycle(_SPARE)
    return {arm: _FIXED.get(arm) or next(spare) for arm in dict.fromkeys(arms)}


@contextmanager
def saved_figure(path: Path, size: tuple[float, float], pdf: bool = False) -> Iterator[Figure]:
    with matplotlib.rc_context(_PRINT):
        figure = Figure(figsize=size, layout="constrained")
        yield figure
        figure.savefig(image := io.BytesIO(), format="png", dpi=250)
        write_atomically(path, image.getvalue())
        if pdf:
            figure.savefig(image := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
            write_atomically(path.with_suffix(".pdf"), image.getvalue())


def draw_curves(path: Path, curves: Sequence[Mapping[str, float]], best_epoch: float) -> None:
    names, epochs = dict.fromkeys(n for row in curves for n in row), [r["epoch"] for r in curves]
    with saved_figure(path, (PAGE, 2.8)) as figure:
        for axes, measure in zip(figure.subplots(1, 2), ("loss", "auc"), strict=True):
            axes.axvline(best_epoch, color="grey", linestyle=":", label="best epoch")
            for name in (name for name in names if name.endswith(measure)):
                axes.plot(epochs, [row.get(name, nan) for row in curves], label=name)
            axes.set(xlabel="epoch", ylabel=measure)
            axes.legend()
