"""A table of results as Markdown and LaTeX. Names stay text in both."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from e2cam.evaluation.plan import UNPRUNED
from e2cam.report.columns import NAMES, SETTING, Row, cells, is_reference

PAPER = "(paper)"  # names a line of published figures
PAPER_KEYS = ("paper_accuracy", "paper_delta", "paper_tokens_saved")
_RESULTS = (
    *("llm", "dataset", "topology", "agents", "budget", "pruner", "n", "failed", "accuracy"),
    *("agreement", "f1", "delta", "vs_random", "vs_role_averages", "vs_similarity", "vs_global"),
    *("tokens", "tokens_saved", "money_saved", "steps", *PAPER_KEYS),
)
_ROWS_ON_A_PAGE = 48
_JOINED = re.compile(r"([-',])(?=\1)")  # pairs that TeX would make one sign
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
    "*": "{*}",  # after a row's \\, it would be read as part of that command
    "`": r"\textasciigrave{}",
    "†": r"$^\dagger$",
    "τ": r"$\tau$",
}


@dataclass(frozen=True)
class Document:
    title: str
    setting: str  # what all rows have in common
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str]  # the first is part of the caption, and in LaTeX the others are comments
    rules: Collection[int] = ()  # the rows that have a line above them

    @classmethod
    def of(
        cls,
        title: str,
        results: Sequence[Row],
        notes: Sequence[str],
        headers: Mapping[str, str] | None = None,
    ) -> "Document":
        """Of the rows of results.csv. `headers` renames columns."""
        keys = [key for key in _RESULTS if key != "failed" or any(r["failed"] for r in results)]
        lines: dict[tuple[str, ...], dict[str, str]] = {}
        for row in map(dict, results):
            if is_reference(row) or not row["budget"].startswith("A"):
                row["steps"] = None
            if row["pruner"] == UNPRUNED:
                row["budget"] = ""
            line = {(headers or {}).get(k, k): text for k, text in cells(row, keys).items()}
            # Budgets share the unpruned team's line, and only some have its published figures.
            ours = tuple(text for header, text in line.items() if not header.startswith("paper"))
            lines[ours] = line | {k: text for k, text in lines.get(ours, {}).items() if text}
        return cls.of_lines(title, list(lines.values()), notes)

    @classmethod
    def of_lines(
        cls, title: str, lines: Sequence[Mapping[str, str]], notes: Sequence[str]
    ) -> "Document":
        """A setting that all lines share moves out of the table, and an empty column goes."""
        values = {key: {line[key] for line in lines} - {""} for key in lines[0] if key in SETTING}
        common = {key: found.pop() for key, found in values.items() if len(found) == 1}
        headers = [key for key in lines[0] if key not in common and any(x[key] for x in lines)]
        setting = ", ".join(f"{key} {value}" for key, value in common.items())
        rows = [[line[key] for key in headers] for line in lines]
        if any(key.startswith("paper") for key in headers) or any(PAPER in row for row in rows):
            doubt = "; † marks those found only in a third party's note" * ("†" in str(rows))
            credit = f"Figures marked “paper” are published, and not ours{doubt}."
            notes = [" ".join([*notes[:1], credit]), *notes[1:]]
        return cls(title, setting, headers, rows, notes)

    def markdown(self) -> str:
        def text(cell: str) -> str:
            # Brackets alone, and underscores within a word, are no markup.
            return re.sub(r"([\\`*|<>&~$#]|(?<=\])[(:]|\b_|_\b)", r"\\\1", _one_line(cell))

        def paragraph(words: str) -> str:
            """It must not open a list or a rule."""
            return re.sub(r"^(?=[-+](?!\d))|^\d+(?=[.)](?: |$))", r"\g<0>\\", text(words))

        def line(cells: Sequence[str]) -> str:
            return f"| {' | '.join(map(text, cells))} |"

        rule = line(["---" if header in NAMES else "---:" for header in self.headers])
        table = "\n".join([line(self.headers), rule, *map(line, self.rows)])
        heading, notes = f"# {text(self.title)}", map(paragraph, self.notes)
        return "\n\n".join([heading, paragraph(self.setting), table, *notes]) + "\n"

    def latex(self) -> str:
        """Floats that span a paper's columns, and shrink to fit."""

        def text(cell: str) -> str:
            escaped = _JOINED.sub(r"\1{}", "".join(_LATEX.get(c, c) for c in _one_line(cell)))
            return escaped.replace("“", "``").replace("”", "''")

        def line(cells: Sequence[str]) -> str:
            signed = (re.sub(r"(?<![\w/])-(?=\d)", "$-$", text(cell)) for cell in cells)
            return " & ".join(signed) + r" \\"

        def stacked(header: str) -> str:
            first, _, rest = header.partition(" ")
            return rf"\shortstack[r]{{{first}\\{text(rest)}}}" if first == "paper" else text(header)

        columns = "".join("l" if header in NAMES else "r" for header in self.headers)
        heading = f"{self.title} ({self.setting})." if self.setting else f"{self.title}."
        body = [r"\midrule " * (n in self.rules) + line(row) for n, row in enumerate(self.rows)]
        lines = [r"% Needs \usepackage{booktabs,graphicx}."]
        lines += [f"% {_one_line(note)}" for note in self.notes[1:]]
        for start in range(0, len(body), _ROWS_ON_A_PAGE):
            caption = f"{self.title}, continued." if start else " ".join([heading, *self.notes[:1]])
            lines += [
                r"\begin{table*}[tp]\centering\footnotesize\setlength{\tabcolsep}{4pt}",
                rf"\caption{{{text(caption)}}}\smallskip",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{columns}}}",
                *(r"\toprule", " & ".join(map(stacked, self.headers)) + r" \\", r"\midrule"),
                *body[start : start + _ROWS_ON_A_PAGE],
                *(r"\bottomrule", r"\end{tabular}}", r"\end{table*}"),
            ]
        return "\n".join(lines) + "\n"


def _one_line(text: str) -> str:
    """Without control characters either, at which TeX stops."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())
