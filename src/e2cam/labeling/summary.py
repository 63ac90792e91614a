"""What a set of labels amounts to."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from e2cam.labeling.labels import Label


@dataclass(frozen=True)
class LabelSummary:
    labelled: int
    failed: int
    failures: dict[str, int]  # graphs, by kind of failure
    accuracy: float | None  # of the intact teams, 0-100
    no_signal: float | None  # the percentage of graphs whose utilities all say "no effect"
    cut_off: int  # replies; of a team, counted in every stored run that used them


def summarise(labels: Iterable[Label]) -> LabelSummary:
    failures, done, silent, cut_off, accuracy = Counter[str](), 0, 0, 0, 0.0
    for label in labels:
        if label.failure:
            failures[label.failure.kind] += 1
            continue
        parts = (*label.edges, *label.nodes)
        done += 1
        accuracy += sum(outcome.correct for outcome in label.baseline) / len(label.baseline)
        silent += all(part.utility in (None, label.neutral_utility) for part in parts)
        cut_off += _cut_off(label)
    return LabelSummary(
        labelled=done,
        failed=failures.total(),
        failures=dict(failures),
        accuracy=100 * accuracy / done if done else None,
        no_signal=100 * silent / done if done else None,
        cut_off=cut_off,
    )


def _cut_off(label: Label) -> int:
    if label.analysis and "cut_off" in label.analysis:  # CAM's search stores no outcomes
        return int(label.analysis["cut_off"])
    runs = list(label.baseline)
    for part in (*label.edges, *label.nodes):
        runs += part.outcomes
        if part.joint:
            runs += [*part.joint.baseline, *part.joint.outcomes]
    return sum(outcome.cut_off for outcome in runs)
