"""Rows of figures as tables and sentences: CAM's rankings, and scores against the marks."""

from collections.abc import Sequence
from itertools import groupby

from e2cam.report.columns import SETTING, Row, cell, cells
from e2cam.report.documents import Document

_MOST_COLUMNS = 9  # of figures, that fit a page
_RANKING = (
    *("llm", "dataset", "pipeline", "feature", "category", "n", "rank", "responsibility"),
    *("causes", "joint_share", "omission_effect", "stage_removal", "nominated"),
)
_SHARES = ("recurred", "paraphrase_broke")  # which are counts in a search's summary
_SEARCH_NOTES = {  # each is said unless this count is 0
    "problems": "{solved:,} of {problems:,} problems were solved unperturbed, and {failed:,} "
    "failed to run. {executions:,} executions found {causes:,} causes on {with_causes:,} "
    "problems; fresh seeds refuted {refuted:,} more.",
    "most_calls": "Calls for a search: {median_calls} (median), {most_calls} at most.",
    "paraphrase_runs": "Control: {paraphrase_failures:,} of {paraphrase_runs:,} runs failed under "
    "a harmless paraphrase.",
    "retested": "On a fresh seed, {recurred:,} of {retested:,} causes broke the program again with "
    "a fresh corruption.",
    "retested_paraphrased": "With a paraphrase, {paraphrase_broke:,} of {retested_paraphrased:,} "
    "causes broke it again.",
    "audited": "More corruption had cured {cured:,} of {audited:,} audited sets.",
    "unfinished": "{unfinished:,} searches reached labeler.max_executions.",
    "undecided": "{undecided:,} runs gave no usable reply, and decide nothing.",
    "unproved": "{unproved:,} failing sets could not be proved to be causes.",
    "uncorrupted": "{uncorrupted:,} times a feature could not be corrupted.",
}
_MEASURES = {
    "evenness": "Evenness of the ranking",
    "tau_nominated": "Kendall's τ against asking the LLM",
    "tau_stage_removal": "Kendall's τ against removing stages",
    "tau_given": "Kendall's τ against your ranking",
}
_MARKS = ("agent_auc", "edge_auc", "agents_kept", "all_kept", "calls")
_MARKS_NOTE = (
    "AUC is the chance that a needed part scores above another of its team; for edges, on the "
    "questions that need one. The last two shares are of the questions for which every needed "
    "agent is kept, and every needed message too. Calls are those of labelling one question."
)


def ranking_document(title: str, rows: Sequence[Row], notes: Sequence[str]) -> Document:
    def line(row: Row) -> dict[str, str]:
        shares = {f"{key.replace('_', ' ')} %": cell(row, key, ".0f") for key in _SHARES}
        return cells(row, _RANKING) | shares | cells(row, (k for k in row if "paper_" in k))

    return Document.of_lines(title, list(map(line, rows)), notes)


def marks_document(title: str, rows: Sequence[Row]) -> Document:
    lines = [cells(row, ("dataset", "budget", "pruner", "n", *_MARKS)) for row in rows]
    return Document.of_lines(title, lines, [_MARKS_NOTE])


def plain_documents(title: str, rows: Sequence[Row]) -> list[Document]:
    """Every column, in as many tables as that takes."""
    setting = [key for key in rows[0] if key in SETTING]
    keys = [k for k in rows[0] if k not in SETTING and not k.endswith(("_low", "_high", "format"))]
    return [
        Document.of_lines(
            f"{title}, continued" if start else title,
            [cells(row, setting + keys[start : start + _MOST_COLUMNS]) for row in rows],
            (),
        )
        for start in range(0, len(keys), _MOST_COLUMNS)
    ]


def search_notes(found: Row, acceptance: Sequence[Row]) -> list[str]:
    notes = [text.format(**found) for key, text in _SEARCH_NOTES.items() if found[key]]
    notes += [f"{name}: {found[k]:.2f}." for k, name in _MEASURES.items() if found[k] is not None]
    return notes + [
        f"Corruptions of {feature} accepted: "
        + ", ".join("{operator} {accepted:,} of {tried:,}".format(**row) for row in own)
        for feature, own in groupby(acceptance, key=lambda row: row["feature"])
    ]
