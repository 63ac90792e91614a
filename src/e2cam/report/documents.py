"""A table of results as Markdown and LaTeX. Names stay text in both."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from e2cam.evaluation.plan import UNPRUNED

Row = Mapping[str, Any]
_SETTING = ("llm", "dataset", "topology", "agents", "budget")
_NAMES = (*_SETTING, "pruner")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "†": r"\dag{}",
}


@dataclass(frozen=True)
class Document:
    title: str
    setting: str  # what all rows have in common
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str]

    @classmethod
    def of(cls, title: str, results: Sequence[Row], notes: Sequence[str]) -> "Document":
        values = {key: {str(row[key]) for row in results} - {""} for key in _SETTING}
        common = {key: found.pop() for key, found in values.items() if len(found) == 1}
        lines = [{k: v for k, v in _cells(row).items() if k not in common} for row in results]
        # Each budget repeats the unpruned team, which one line is enough for.
        rows = [list(line.values()) for line in _unrepeated(lines)]
        setting = ", ".join(f"{key} {value}" for key, value in common.items())
        return cls(title, setting, list(lines[0]), rows, notes)

    def markdown(self) -> str:
        def text(cell: str) -> str:
            # Brackets alone, and underscores within a word, are no markup.
            return re.sub(r"([\\`*|<>&~$]|(?<=\])\(|\b_|_\b)", r"\\\1", " ".join(cell.split()))

        def line(cells: Sequence[str]) -> str:
            return f"| {' | '.join(map(text, cells))} |"

        rule = line(["---" if header in _NAMES else "---:" for header in self.headers])
        table = "\n".join([line(self.headers), rule, *map(line, self.rows)])
        blocks = [f"# {text(self.title)}", text(self.setting), table, *map(text, self.notes)]
        return "\n\n".join(blocks) + "\n"

    def latex(self) -> str:
        def text(cell: str) -> str:
            return "".join(_LATEX.get(character, character) for character in " ".join(cell.split()))

        def line(cells: Sequence[str]) -> str:
            signed = (re.sub(r"(?<![\w/])-(?=\d)", "$-$", text(cell)) for cell in cells)
            return " & ".join(signed) + r" \\"

        columns = "".join("l" if header in _NAMES else "r" for header in self.headers)
        caption = " ".join(map(text, [f"{self.title} ({self.setting}).", *self.notes]))
        head = [r"\toprule", line(self.headers), r"\midrule"]
        lines = [
            r"% Needs \usepackage{booktabs,longtable} and a landscape page.",
            r"{\scriptsize\setlength{\tabcolsep}{3pt}\setlength{\LTcapwidth}{\linewidth}",
            rf"\begin{{longtable}}{{{columns}}}",
            rf"\caption{{{caption}}} \\",
            *[*head, r"\endfirsthead", *head, r"\endhead"],
            *map(line, self.rows),
            r"\bottomrule",
            r"\end{longtable}}",
        ]
        return "\n".join(lines) + "\n"


def _unrepeated(lines: Sequence[dict[str, str]]) -> list[dict[str, str]]:
    """Blanks the budget of unpruned rows, and leaves out those that add nothing to another."""

    def ours(line: Mapping[str, str]) -> tuple[str, ...]:
        return tuple(cell for header, cell in line.items() if not header.startswith("paper"))

    fullest: dict[tuple[str, ...], dict[str, str]] = {}
    for line in lines:
        if line["pruner"] == UNPRUNED and "budget" in line:
            line = line | {"budget": ""}
        earlier = fullest.get(ours(line), line)
        fullest[ours(line)] = {header: earlier[header] or line[header] for header in line}
    return list(fullest.values())


def _cells(row: Row) -> dict[str, str]:
    def figure(key: str, form: str) -> str:
        return "" if row[key] is None else format(row[key], form)

    def estimate(key: str, form: str) -> str:
        if row[key] is None:
            return ""
        return f"{figure(key, form)} [{figure(f'{key}_low', form)}, {figure(f'{key}_high', form)}]"

    def paper(key: str, form: str) -> str:
        text = figure(f"paper_{key}", form)
        return f"{text}†" if text and row["paper_second_hand"] else text

    is_pruned = row["pruner"] != UNPRUNED
    return {key: str(row[key]) for key in (*_NAMES, "n", "failed")} | {
        "accuracy": estimate("accuracy", ".1f"),
        "change": estimate("delta", "+.1f") if is_pruned else "",
        "vs random": estimate("vs_random", "+.1f"),
        "tokens": figure("tokens", ",.0f"),
        "saved %": figure("tokens_saved", ".1f") if is_pruned else "",
        "paper accuracy": paper("accuracy", ".2f"),
        "paper change": paper("delta", "+.2f"),
        "paper saved %": paper("tokens_saved", ".2f"),
    }
