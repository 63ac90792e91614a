"""What each agent and message is worth over all tasks: a table and a page."""

from collections.abc import Sequence
from pathlib import Path

from e2cam.evaluation.part_effects import PartEffect, part_effects
from e2cam.io.console import say
from e2cam.labeling.labels import Label
from e2cam.report.page import write_page
from e2cam.report.tables import plain_table

PAGE = "effects.html"
_MOST_PRINTED, _MOST_WITH_EXAMPLES = 25, 100


def show_effects(labels: Sequence[Label], folder: Path) -> None:
    if not (effects := part_effects(labels)):
        return
    first, rows = labels[0], [_cells(effect) for effect in effects]
    about = f"Model: {first.conditions.llm} · {first.dataset}"
    if next(label for label in labels if not label.failure).reference is not None:
        about += " · With no gold answers, “right” means agreeing with the whole team."
    shown = [effect for effect in effects if effect.examples][:_MOST_WITH_EXAMPLES]
    write_page(folder / PAGE, "effects", about=about, rows=rows, effects=shown)
    more = f" (the first {_MOST_PRINTED} of {len(rows):,})" * (len(rows) > _MOST_PRINTED)
    cells = (list(row.values()) for row in rows[:_MOST_PRINTED])
    say(plain_table(f"What each part is worth{more}", list(rows[0]), cells))
    say(f"For example runs, open {folder / PAGE} in a browser.")


def _cells(part: PartEffect) -> dict[str, str]:
    def percent(value: float | None) -> str:
        return "-" if value is None else f"{round(value)}%"

    lost = part.effect
    return {
        "agent or message": part.name,
        "points lost without it [95%]": (
            f"{lost.mean:+.1f} [{lost.low:+.1f}, {lost.high:+.1f}]" if lost else "never removed"
        ),
        "tasks": f"{len(part.losses):,}",
        "share of tokens": percent(part.share),
        "saved without it": percent(part.saved),
    }
