"""Tables for the terminal. Cells are plain text, so brackets in a name are never markup."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.table import Table
from rich.text import Text

from e2cam.evaluation.plan import EXPLAINER, RANDOM, RIVALS
from e2cam.evaluation.results import ArmResult, Setting
from e2cam.graph.team import Team
from e2cam.report.documents import Document, Row, arm_cells, estimate

if TYPE_CHECKING:
    from e2cam.evaluation.safe_budget import Finding


def results_table(setting: Setting, results: Sequence[ArmResult]) -> Table:
    """Fits 80 columns, so what is seldom there goes in the caption."""
    headers = ("pruner", setting.measure, "change [95%]", "vs random [95%]", "tokens", "saved")
    rows, remarks, over_global = [], [], []
    for r in results:
        cells = arm_cells(vars(r), r is results[0])
        saved = "" if r.tokens_saved is None else f"{r.tokens_saved:.0f}%"
        shown = (_figure(r.accuracy), cells["change"], cells["vs random"], cells["tokens"], saved)
        rows.append([r.pruner, *(cell or "-" for cell in shown)])
        for arm, name in RIVALS.items() if r.pruner == EXPLAINER else ():
            if arm != RANDOM and (lead := estimate(vars(r), f"vs_{arm}", "+.1f")):
                remarks.append(f"{r.pruner} against {name}: {lead}")
        if lead := cells["vs global"]:
            over_global.append(f"{r.pruner} against the better global ranking: {lead}")
    if results[0].f1 is not None:
        remarks.append(f"token F1: {', '.join(f'{r.pruner} {_figure(r.f1)}' for r in results)}")
    priced = [f"{r.pruner} {r.money_saved:.0f}%" for r in results[1:] if r.money_saved is not None]
    if priced:
        remarks.append(f"money saved: {', '.join(priced)}")
    if setting.budget.startswith("A"):
        steps = (f"{r.pruner} {_figure(r.steps)}" for r in results)
        remarks.append(f"steps in sequence: {', '.join(steps)}")
    remarks += over_global
    for name, counts in (
        ("failed tasks", [r.failed for r in results]),
        ("replies cut off", [r.cut_off for r in results]),
    ):
        if any(counts):
            by_arm = (f"{r.pruner} {count:,}" for r, count in zip(results, counts, strict=True))
            remarks.append(f"{name}: {', '.join(by_arm)}")
    if any(r.failed for r in results):
        remarks.append("worst and best case with the failed tasks:")
        remarks += [_extremes(r, setting.measure, r is results[0]) for r in results]
    table = plain_table(describe(setting, results), headers, rows)
    table.caption = Text("\n".join(remarks)) if remarks else None
    table.caption_justify = "left"
    return table


def _extremes(result: ArmResult, measure: str, is_reference: bool) -> str:
    accuracy = f"{_figure(result.accuracy_worst)} to {_figure(result.accuracy_best)}"
    change = f"{_figure(result.delta_worst, '+.1f')} to {_figure(result.delta_best, '+.1f')}"
    line = f"  {result.pruner}: {measure} {accuracy}"
    return line if is_reference else f"{line}, change {change}"


def candidates_table(title: str, findings: Sequence["Finding"], measure: str) -> Table:
    rows = (
        (f.budget, f"{f.tokens_saved:.0f}%", f"{0 - f.loss:+.1f}", f"{f.tasks:,}", f.verdict)
        for f in findings
    )
    headers = ("budget", "tokens saved", f"{measure} change", "tasks", "verdict")
    return plain_table(title, headers, rows)


def document_table(document: Document) -> Table:
    """Narrower than the files: without the paper's columns, and those that never vary."""
    columns = dict(zip(document.headers, zip(*document.rows, strict=True), strict=True))
    ours = {k: cells for k, cells in columns.items() if k != "tokens" and "paper" not in k}
    same = {k: cells[0] for k, cells in ours.items() if len(set(cells)) == 1 and len(cells) > 1}
    setting = [document.setting, *(f"{key} {cell}" for key, cell in same.items() if cell)]
    shown = {key: cells for key, cells in ours.items() if key not in same}
    title = f"{document.title}\n{', '.join(filter(None, setting))}"
    return plain_table(title, list(shown), zip(*shown.values(), strict=True))


def scores_table(title: str, rows: Sequence[Row]) -> Table:
    metrics = {"auc": "AUC [95%]", "spearman": "Spearman", "top_k": "top-k overlap"}
    cells = (
        (r["pruner"], r["part"], r["n"], *(estimate(r, m, ".2f") for m in metrics)) for r in rows
    )
    return plain_table(title, ("", "part", "graphs", *metrics.values()), cells)


def agreement_table(title: str, figures: Sequence[Row]) -> Table:
    rows = (
        (
            *(f["part"], f["measure"], f["graphs"]),
            "-" if f["value"] is None else "{value:.2f} [{low:.2f}, {high:.2f}]".format(**f),
            _figure(f["chance"], ".2f"),
        )
        for f in figures
    )
    return plain_table(title, ("part", "measure", "graphs", "value [95%]", "by chance"), rows)


def describe(setting: Setting, results: Sequence[ArmResult]) -> str:
    return (
        f"{setting.llm}\n{setting.dataset} (n={results[0].n}), {setting.topology}, "
        f"size {setting.agents}, {setting.budget}"
    ).removesuffix(", ")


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


def describe_ending(team: Team) -> str:
    if team.output:
        return f"{team.output} gives the team's answer."
    return f"Every remaining agent reports to the {team.decided_by}."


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
        table.add_row(*(Text(str(cell)) for cell in row))
    return table


def _figure(value: float | None, form: str = ".1f") -> str:
    return "-" if value is None else format(value, form)
