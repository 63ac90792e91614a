"""What a set of labels amounts to."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from e2cam.attribution.labels import Label


@dataclass(frozen=True)
class LabelSummary:
    labelled: int
    failed: int
    failures: dict[str, int]  # graphs, by kind of failure
    accuracy: float | None  # of the intact teams, 0-100
    no_signal: float | None  # the percentage of graphs whose utilities all say "no effect"
    cut_off: int  # replies, counted in every run that used them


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
        cut_off += sum(o.cut_off for o in label.baseline)
        cut_off += sum(o.cut_off for part in parts for o in part.outcomes)
    return LabelSummary(
        labelled=done,
        failed=failures.total(),
        failures=dict(failures),
        accuracy=100 * accuracy / done if done else None,
        no_signal=100 * silent / done if done else None,
        cut_off=cut_off,
    )
