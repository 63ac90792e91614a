"""What a set of labels amounts to."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

from e2cam.io.console import say
from e2cam.io.files import write_json
from e2cam.labeling.label_file import FILE_NAME
from e2cam.labeling.labels import Label

SUMMARY_FORMAT = "e2cam-label-summary/1"


@dataclass(frozen=True)
class LabelSummary:
    labelled: int
    failed: int
    failures: dict[str, int]  # graphs, by kind of failure
    accuracy: float | None  # of the intact teams, 0-100
    no_signal: float | None  # the percentage of graphs whose utilities all say "no effect"
    cut_off: int  # replies; of a team, counted in every stored run that used them
    agreement: float | None = None  # with no gold answers: of an intact team's later runs, 0-100


def summarise(labels: Iterable[Label]) -> LabelSummary:
    failures, done, silent, cut_off = Counter[str](), 0, 0, 0
    accuracy, agreement = list[float](), list[float]()
    for label in labels:
        if label.failure:
            failures[label.failure.kind] += 1
            continue
        parts = (*label.edges, *label.nodes)
        done += 1
        values = [100 * outcome.value for outcome in label.baseline]
        if label.reference is None:
            accuracy.append(fmean(values))
        else:
            agreement += values[label.conditions.paired :]  # there, the first is the reference
        silent += all(part.utility in (None, label.neutral_utility) for part in parts)
        cut_off += _cut_off(label)
    return LabelSummary(
        labelled=done,
        failed=failures.total(),
        failures=dict(failures),
        accuracy=fmean(accuracy) if accuracy else None,
        agreement=fmean(agreement) if agreement else None,
        no_signal=100 * silent / done if done else None,
        cut_off=cut_off,
    )


def _cut_off(label: Label) -> int:
    if label.analysis and "cut_off" in label.analysis:  # CAM's search stores no outcomes
        return int(label.analysis["cut_off"])
    return sum(run.outcome.cut_off for run in label.runs)


def write_summary(folder: Path, summary: LabelSummary, spent: Mapping[str, int]) -> None:
    report = {"format": SUMMARY_FORMAT, **asdict(summary), "spent": spent}
    write_json(folder / "summary.json", report)


def show_summary(summary: LabelSummary, folder: Path) -> None:
    say(f"{summary.labelled:,} graphs labelled and {summary.failed:,} failed: {folder / FILE_NAME}")
    if summary.labelled:
        team = "With no gold answers, these labels measure agreement with the whole team."
        if summary.accuracy is not None:
            team = f"The intact team scores {summary.accuracy:.1f}%."
        elif summary.agreement is not None:
            team += f" It agrees with itself in {summary.agreement:.1f}% of its later runs."
        say(
            f"{team} {summary.no_signal:.0f}% of the "
            f"graphs have no signal (all utilities neutral). Replies cut off: {summary.cut_off:,}."
        )
