"""What a set of labels amounts to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from e2cam.attribution.labels import Label


@dataclass(frozen=True)
class LabelSummary:
    labelled: int
    failed: int
    failures: dict[str, int]  # graphs, by kind of failure
    accuracy: float | None  # of the intact teams, 0-100
    no_signal: float | None  # the percentage of graphs whose utilities are all zero
    cut_off: int  # replies, counted in every run that used them


def summarise(labels: Sequence[Label]) -> LabelSummary:
    done = [label for label in labels if label.status == "ok"]
    baseline = [outcome for label in done for outcome in label.baseline]
    parts = [(*label.edges, *label.nodes) for label in done]
    removals = [outcome for graph in parts for part in graph for outcome in part.outcomes]
    silent = [not any(part.utility for part in graph) for graph in parts]
    return LabelSummary(
        labelled=len(done),
        failed=len(labels) - len(done),
        failures=dict(Counter(label.failure.kind for label in labels if label.failure)),
        accuracy=100 * fmean(outcome.correct for outcome in baseline) if done else None,
        no_signal=100 * fmean(silent) if done else None,
        cut_off=sum(outcome.cut_off for outcome in baseline + removals),
    )
