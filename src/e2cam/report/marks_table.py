"""The table of explanations against a benchmark's marks."""

from collections.abc import Sequence

from e2cam.report.documents import Document, Row, estimate, figure

_NOTE = (
    "AUC is the chance that a needed part scores above another of its team; for edges, on the "
    "questions that need one. The last two shares are of the questions for which every needed "
    "agent is kept, and every needed message too. Calls are those that labelling took."
)


def marks_document(title: str, rows: Sequence[Row]) -> Document:
    lines = [
        {key: str(row[key]) for key in ("dataset", "budget", "pruner", "n")}
        | {
            "agent AUC": estimate(row, "agent_auc", ".2f"),
            "edge AUC": estimate(row, "edge_auc", ".2f"),
            "agents kept %": figure(row, "agents_kept", ".0f"),
            "all kept %": estimate(row, "all_kept", ".0f"),
        }
        | ({"calls a question": figure(row, "calls", ",.0f")} if _has_calls(rows) else {})
        for row in rows
    ]
    return Document.of_lines(title, lines, [_NOTE])


def _has_calls(rows: Sequence[Row]) -> bool:
    return any(row["calls"] for row in rows)
