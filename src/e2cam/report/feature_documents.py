"""CAM's rankings as tables and sentences."""

from collections.abc import Sequence
from itertools import groupby

from e2cam.evaluation.ranking import Acceptance, SearchSummary
from e2cam.report.documents import Document, Row, estimate, figure

_SETTING = ("llm", "dataset", "pipeline")
_OPTIONAL = {  # columns that are left out where nothing was measured
    "omission": ("omission_effect", "+.1f"),
    "stage removal": ("stage_removal", "+.1f"),
    "nominated %": ("nominated", ".0f"),
    "recurred %": ("recurred", ".0f"),
    "paraphrase broke %": ("paraphrase_broke", ".0f"),
}


def ranking_document(title: str, rows: Sequence[Row], notes: Sequence[str]) -> Document:
    def cells(row: Row) -> dict[str, str]:
        return {key: str(row[key]) for key in (*_SETTING, "feature", "category", "n")} | {
            "rank": figure(row, "rank", "d"),
            "responsibility": estimate(row, "responsibility", ".2f"),
            "causes": str(row["causes"]),
            "joint %": figure(row, "joint_share", ".0f"),
            **{header: figure(row, *how) for header, how in _OPTIONAL.items()},
            **{k.replace("_", " "): figure(row, k, ".2f") for k in row if k.startswith("paper_")},
        }

    lines = list(map(cells, rows))
    unmeasured = {header for header in _OPTIONAL if not any(line[header] for line in lines)}
    kept = [{key: cell for key, cell in line.items() if key not in unmeasured} for line in lines]
    return Document.of_lines(title, kept, notes)


def plain_document(title: str, rows: Sequence[Row]) -> Document:
    def cells(row: Row) -> dict[str, str]:
        def text(key: str) -> str:
            if f"{key}_low" in row:
                return estimate(row, key, ".2f")
            return figure(row, key, ".2f" if isinstance(row[key], float) else "")

        return {k.replace("_", " "): text(k) for k in row if not k.endswith(("_low", "_high"))}

    return Document.of_lines(title, list(map(cells, rows)), ())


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


def acceptance_notes(shares: Sequence[Acceptance]) -> list[str]:
    return [
        f"Corruptions of {feature} accepted: "
        + ", ".join(f"{s.operator} {s.accepted:,} of {s.tried:,}" for s in own)
        for feature, own in groupby(shares, key=lambda share: share.feature)
    ]


def search_notes(s: SearchSummary) -> list[str]:
    notes = [
        f"{s.solved:,} of {s.problems:,} problems were solved unperturbed, and {s.failed:,} failed "
        f"to run. {s.executions:,} executions found {s.causes:,} causes on "
        f"{s.with_causes:,} problems; fresh seeds refuted {s.refuted:,} more.",
    ]
    optional = (
        (s.most_calls, f"Calls for a search: {s.median_calls} (median), {s.most_calls} at most."),
        (
            s.paraphrase_runs,
            f"Control: {s.paraphrase_failures:,} of {s.paraphrase_runs:,} runs failed under a "
            "harmless paraphrase.",
        ),
        (
            s.retested or s.retested_paraphrased,
            f"On a fresh seed, {s.recurred:,} of {s.retested:,} causes broke the program again "
            f"with a fresh corruption, and {s.paraphrase_broke:,} of {s.retested_paraphrased:,} "
            "with a paraphrase.",
        ),
        (s.audited, f"More corruption had cured {s.cured:,} of {s.audited:,} audited sets."),
        (s.unfinished, f"{s.unfinished:,} searches reached labeler.max_executions."),
        (s.undecided, f"{s.undecided:,} runs gave no usable reply, and decide nothing."),
        (s.unproved, f"{s.unproved:,} failing sets could not be proved to be causes."),
        (s.uncorrupted, f"{s.uncorrupted:,} times a feature could not be corrupted."),
    )
    notes += [text for count, text in optional if count]
    for name, value in (
        ("Evenness of the ranking", s.evenness),
        ("Kendall's τ against asking the LLM", s.tau_nominated),
        ("Kendall's τ against removing stages", s.tau_stage_removal),
        ("Kendall's τ against your ranking", s.tau_given),
    ):
        notes += [] if value is None else [f"{name}: {value:.2f}."]
    return notes
