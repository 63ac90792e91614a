"""Results as tables for print, in Markdown and LaTeX. Names stay text in both."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from rich.table import Table

from e2cam.evaluation.plan import UNPRUNED
from e2cam.evaluation.results import MEAN
from e2cam.report import tables
from e2cam.report.tables import NAMES, SETTING, Row, cell, cells, is_reference, printed_name

_PAPER = "(paper)"  # names a line of published figures
_PAPER_KEYS = ("paper_accuracy", "paper_delta", "paper_tokens_saved")
_RESULTS = (
    *("llm", "dataset", "topology", "agents", "budget", "pruner", "n", "failed", "accuracy"),
    *("agreement", "f1", "delta", "vs_random", "vs_role_averages", "vs_similarity", "vs_global"),
    *("tokens", "tokens_saved", "money_saved", "steps", *_PAPER_KEYS),
)
_MARKS = ("agent_auc", "edge_auc", "agents_kept", "all_kept", "calls")
_MARKS_NOTE = (
    "AUC is the chance that a needed part scores above another of its team; for edges, on the "
    "questions that need one. The last two shares are of the questions for which every needed "
    "agent is kept, and every needed message too. Calls are those of labelling one question."
)
_ROWS_ON_A_PAGE, _FIGURES_IN_A_ROW = 48, 9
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
        cls, title: str, lines: Sequence[Row], notes: Sequence[str], rules: Collection[int] = ()
    ) -> "Document":
        """A setting that all lines share moves out of the table, and an empty column goes."""
        values = {key: {line[key] for line in lines} - {""} for key in lines[0] if key in SETTING}
        common = {key: found.pop() for key, found in values.items() if len(found) == 1}
        headers = [key for key in lines[0] if key not in common and any(x[key] for x in lines)]
        setting = ", ".join(f"{key} {value}" for key, value in common.items())
        rows = [[line[key] for key in headers] for line in lines]
        if any(key.startswith("paper") for key in headers) or any(_PAPER in row for row in rows):
            doubt = "; † marks those found only in a third party's note" * ("†" in str(rows))
            credit = f"Figures marked “paper” are published, and not ours{doubt}."
            notes = [" ".join([*notes[:1], credit]), *notes[1:]]
        return cls(title, setting, headers, rows, notes, rules)

    def terminal(self) -> Table:
        """Narrower than the files: without the paper's columns, and those that never vary."""
        lines = [dict(zip(self.headers, row, strict=True)) for row in self.rows]
        ours = [key for key in self.headers if key != "tokens" and "paper" not in key]
        same = [key for key in ours if lines[1:] and len({line[key] for line in lines}) == 1]
        setting = filter(None, [self.setting, *(f"{key} {lines[0][key]}" for key in same)])
        title = f"{self.title}\n{', '.join(setting)}"
        return tables.rows_table(title, lines, [key for key in ours if key not in same])

    def markdown(self) -> str:
        def text(words: str) -> str:
            # Brackets alone, and underscores within a word, are no markup.
            return re.sub(r"([\\`*|<>&~$#]|(?<=\])[(:]|\b_|_\b)", r"\\\1", _one_line(words))

        def paragraph(words: str) -> str:
            """It must not open a list or a rule."""
            return re.sub(r"^(?=[-+](?!\d))|^\d+(?=[.)](?: |$))", r"\g<0>\\", text(words))

        def line(row: Sequence[str]) -> str:
            return f"| {' | '.join(map(text, row))} |"

        rule = line(["---" if header in NAMES else "---:" for header in self.headers])
        table = "\n".join([line(self.headers), rule, *map(line, self.rows)])
        heading, notes = f"# {text(self.title)}", map(paragraph, self.notes)
        return "\n\n".join([heading, paragraph(self.setting), table, *notes]) + "\n"

    def latex(self) -> str:
        """Floats that span a paper's columns, and shrink to fit."""

        def text(words: str) -> str:
            escaped = _JOINED.sub(r"\1{}", "".join(_LATEX.get(c, c) for c in _one_line(words)))
            return escaped.replace("“", "``").replace("”", "''")

        def line(row: Sequence[str]) -> str:
            signed = (re.sub(r"(?<![\w/])-(?=\d)", "$-$", text(words)) for words in row)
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


def paper_document(title: str, rows: Sequence[Row], notes: Sequence[str]) -> Document:
    """The last line has each data set's n, and a cell with fewer tasks has its own in brackets."""
    datasets = sorted(dict.fromkeys(row["dataset"] for row in rows), key=MEAN.__eq__)
    most = {name: max(row["n"] for row in rows if row["dataset"] == name) for name in datasets}
    budgets = {row["budget"] for row in rows} - {""}
    has_sizes = len({(r["topology"], r["agents"]) for r in rows}) > len(
        {r["topology"] for r in rows}
    )
    teams: dict[str, dict[str, dict[str, Row]]] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        team = printed_name(row["topology"]) + f", {row['agents']} agents" * has_sizes
        arm = f"+ {printed_name(row['pruner'])}" + f", {row['budget']}" * (len(budgets) > 1)
        own = teams[team][team if row["pruner"] == UNPRUNED else arm]
        # Every budget has the unpruned team's row, and some have its published figure.
        both = own.get(row["dataset"], row), row
        own[row["dataset"]] = max(both, key=lambda row: (row["n"], _published(row)))

    def ours(row: Row | None) -> str:
        if not row or row["accuracy"] is None:
            return "-"
        return f"{row['accuracy']:.1f}" + f" ({row['n']:,})" * int(row["n"] < most[row["dataset"]])

    lines, rules = list[dict[str, str]](), []
    for methods in teams.values():
        if lines and (len(methods) > 1 or lines[-1]["method"].startswith("+")):
            rules.append(len(lines))
        for method, own in methods.items():
            summary = cells(own.get(datasets[-1], {}), ("delta", "tokens_saved", *_PAPER_KEYS))
            line = {printed_name(d): ours(own.get(d)) for d in datasets}
            lines.append({"method": method} | line | summary)
            published = {printed_name(d): _published(own[d]) for d in own if d != datasets[-1]}
            if any(published.values()):
                lines.append({"method": _PAPER} | published)
    lines.append({"method": "tasks (n)"} | {printed_name(d): f"{most[d]:,}" for d in datasets})
    setting = {"llm": rows[0]["llm"], "budget": min(budgets) if len(budgets) == 1 else ""}
    blank = dict.fromkeys((key for line in lines for key in line), "")
    rules.append(len(lines) - 1)
    return Document.of_lines(title, [setting | blank | line for line in lines], notes, rules)


def _published(row: Row) -> str:
    return cell(row, "paper_accuracy") or cell(row, "paper_delta")


def marks_document(rows: Sequence[Row]) -> Document:
    lines = [cells(row, ("dataset", "budget", "pruner", "n", *_MARKS)) for row in rows]
    return Document.of_lines("Against the marks", lines, [_MARKS_NOTE])


def plain_documents(title: str, rows: Sequence[Row]) -> list[Document]:
    """Every column, in as many tables as that takes."""
    setting = [key for key in rows[0] if key in SETTING]
    keys = [k for k in rows[0] if k not in SETTING and not k.endswith(("_low", "_high", "format"))]
    return [
        Document.of_lines(
            f"{title}, continued" if start else title,
            [cells(row, setting + keys[start : start + _FIGURES_IN_A_ROW]) for row in rows],
            (),
        )
        for start in range(0, len(keys), _FIGURES_IN_A_ROW)
    ]


def _one_line(text: str) -> str:
    """Without control characters either, at which TeX stops."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())
