"""Rows of figures as tables and sentences: CAM's rankings, and scores against the marks."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from e2cam.report.documents import Document, Row, estimate, figure

_Columns = Mapping[str, tuple[str, str]]  # by header: a key of the rows, and its format
_SETTING = ("llm", "dataset", "pipeline")
_RANKING = {
    **{key: (key, "") for key in (*_SETTING, "feature", "category", "n", "rank")},
    "responsibility": ("responsibility", ".2f"),
    "causes": ("causes", ""),
    "joint %": ("joint_share", ".0f"),
    "omission": ("omission_effect", "+.1f"),
    "stage removal": ("stage_removal", "+.1f"),
    "nominated %": ("nominated", ".0f"),
    "recurred %": ("recurred", ".0f"),
    "paraphrase broke %": ("paraphrase_broke", ".0f"),
}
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
_MARKS = {
    **{key: (key, "") for key in ("dataset", "budget", "pruner", "n")},
    "agent AUC": ("agent_auc", ".2f"),
    "edge AUC": ("edge_auc", ".2f"),
    "agents kept %": ("agents_kept", ".0f"),
    "all kept %": ("all_kept", ".0f"),
    "calls a question": ("calls", ",.0f"),
}
_MARKS_NOTE = (
    "AUC is the chance that a needed part scores above another of its team; for edges, on the "
    "questions that need one. The last two shares are of the questions for which every needed "
    "agent is kept, and every needed message too. Calls are those that labelling took."
)


def ranking_document(title: str, rows: Sequence[Row], notes: Sequence[str]) -> Document:
    paper = {key.replace("_", " "): (key, ".2f") for key in rows[0] if key.startswith("paper_")}
    return _document(title, rows, _RANKING | paper, notes)


def marks_document(title: str, rows: Sequence[Row]) -> Document:
    return _document(title, rows, _MARKS, [_MARKS_NOTE])


def plain_document(title: str, rows: Sequence[Row]) -> Document:
    columns = {
        key.replace("_", " "): (key, ".2f" * any(isinstance(row[key], float) for row in rows))
        for key in rows[0]
        if not key.endswith(("_low", "_high"))
    }
    return _document(title, rows, columns, ())


def _document(title: str, rows: Sequence[Row], columns: _Columns, notes: Sequence[str]) -> Document:
    def cell(row: Row, key: str, form: str) -> str:
        return (estimate if f"{key}_low" in row else figure)(row, key, form)

    lines = [{header: cell(row, *how) for header, how in columns.items()} for row in rows]
    return Document.of_lines(title, lines, notes)


def search_documents(rows: Sequence[Row]) -> list[Document]:
    """Several tables, since one would not fit on a page."""
    retests = ("retested", "recurred", "retested_paraphrased", "paraphrase_broke")
    doubts = (
        *("unfinished", "undecided", "unproved", "uncorrupted", "refuted", "audited", "cured"),
        *("paraphrase_runs", "paraphrase_failures"),
    )
    tables = {
        "The searches": [key for key in rows[0] if key not in (*doubts, *retests)],
        "Checks on them": [*_SETTING, *doubts],
        "Retests": [*_SETTING, *retests] if any(row["retested"] for row in rows) else [],
    }
    return [
        plain_document(title, [{key: row[key] for key in keys} for row in rows])
        for title, keys in tables.items()
        if keys
    ]


def search_notes(found: Row, acceptance: Sequence[Row]) -> list[str]:
    notes = [text.format(**found) for key, text in _SEARCH_NOTES.items() if found[key]]
    notes += [f"{name}: {found[k]:.2f}." for k, name in _MEASURES.items() if found[k] is not None]
    return notes + [
        f"Corruptions of {feature} accepted: "
        + ", ".join("{operator} {accepted:,} of {tried:,}".format(**row) for row in own)
        for feature, own in groupby(acceptance, key=lambda row: row["feature"])
    ]
