"""Tables for the terminal. Cells are plain text, so brackets in a name are never markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from e2cam.evaluation.plan import EXPLAINER, RANDOM, RIVALS
from e2cam.graph.team import Team
from e2cam.report.columns import Row, cell, cells, measure_of
from e2cam.report.documents import Document

_RIVALS = RIVALS | {"global": "the better global ranking"}
_BY_ARM = {
    "f1": "token F1",
    "money_saved": "money saved",
    "steps": "steps in sequence",
    "failed": "failed tasks",
    "cut_off": "replies cut off",
}


def results_table(rows: Sequence[Row]) -> Table:
    """Of one evaluation. It fits 80 columns, so what is seldom there goes in the caption."""
    first, measure = rows[0], measure_of(rows[0])
    remarks = [
        f"{EXPLAINER} against {name}: {lead}"
        for row in rows
        for arm, name in _RIVALS.items()
        if row["pruner"] == EXPLAINER and arm != RANDOM and (lead := cell(row, f"vs_{arm}", "+.1f"))
    ]
    for key, name in _BY_ARM.items():
        if any(row[key] for row in rows) and (key != "steps" or first["budget"].startswith("A")):
            unit = "%" * key.endswith("saved")
            by_arm = (f"{row['pruner']} {text}{unit}" for row in rows if (text := cell(row, key)))
            remarks.append(f"{name}: {', '.join(by_arm)}")
    if any(row["failed"] for row in rows):
        remarks.append("worst and best case with the failed tasks:")
        for row in rows:
            line = f"  {row['pruner']}: {measure} {_extremes(row, measure, '.1f')}"
            remarks.append(line + f", change {_extremes(row, 'delta', '+.1f')}" * (row != first))
    title = "{llm}\n{dataset} (n={n}), {topology}, size {agents}, {budget}".format_map(first)
    keys = ("pruner", measure, "delta", "vs_random", "tokens", "tokens_saved")
    narrow = [{**row, f"{measure}_low": None} for row in rows]
    table = rows_table(title.removesuffix(", "), narrow, keys)
    table.caption = Text("\n".join(remarks)) if remarks else None
    table.caption_justify = "left"
    return table


def _extremes(row: Row, key: str, form: str) -> str:
    return f"{cell(row, f'{key}_worst', form)} to {cell(row, f'{key}_best', form)}"


def scores_table(rows: Sequence[Row]) -> Table:
    overall = [{**row, "graphs": row["n"]} for row in rows if row["by"] == "all"]
    keys = ("pruner", "part", "graphs", "auc", "spearman", "top_k")
    return rows_table("On held-out labels", overall, keys)


def rows_table(title: str, rows: Sequence[Row], keys: Sequence[str] = ()) -> Table:
    """By default, of every key."""
    keys = keys or list(rows[0])
    headers = [
        header + " [95%]" * any(row.get(f"{key}_low") is not None for row in rows)
        for header, key in zip(cells({}, keys), keys, strict=True)
    ]
    return plain_table(title, headers, ([cell(row, key) or "-" for key in keys] for row in rows))


def document_table(document: Document) -> Table:
    """Narrower than the files: without the paper's columns, and those that never vary."""
    columns = dict(zip(document.headers, zip(*document.rows, strict=True), strict=True))
    ours = {k: own for k, own in columns.items() if k != "tokens" and "paper" not in k}
    same = {k: own[0] for k, own in ours.items() if len(set(own)) == 1 and len(own) > 1}
    setting = [document.setting, *(f"{key} {text}" for key, text in same.items() if text)]
    shown = {key: own for key, own in ours.items() if key not in same}
    title = f"{document.title}\n{', '.join(filter(None, setting))}"
    return plain_table(title, list(shown), zip(*shown.values(), strict=True))


def pruning_table(before: Team, after: Team) -> Table:
    """Who sends to whom, in both teams side by side."""

    def arrows(team: Team, agent: str) -> str:
        if agent not in team.agent_ids:
            return "(removed)"
        hearers = dict.fromkeys(edge.target for edge in team.edges if edge.source == agent)
        ending = [team.decided_by] if team.output in (None, agent) else []
        return f"{agent} ──► {', '.join([*hearers, *ending]) or '(nobody)'}"

    rows = ((arrows(before, agent), arrows(after, agent)) for agent in before.agent_ids)
    return plain_table("", ("before", "after"), rows)


def plain_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    table = Table(
        title=Text(title),
        box=box.SIMPLE_HEAD,
        padding=(0, 1, 0, 0),
        pad_edge=False,
        show_edge=False,
    )
    for header in headers:
        table.add_column(Text(header), overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(value)) for value in row))
    return table
