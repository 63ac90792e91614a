"""CAM's labels over many problems: which features, and which categories, are most responsible."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import fmean, median
from typing import Any, get_args

from e2cam.errors import E2camError, suggest
from e2cam.evaluation.statistics import kendall_tau, mean_columns
from e2cam.labeling.cam.analysis import Analysis, CauseSearch, global_means
from e2cam.labeling.cam.pipeline import Pipeline
from e2cam.labeling.cam.settings import Operator
from e2cam.labeling.labels import Label

FORMAT = "e2cam-ranking/1"
Row = dict[str, Any]  # docs/cam.md says what the keys mean


class FeatureRanking:
    def __init__(self, pipeline: Pipeline, labels: Sequence[Label]) -> None:
        self.pipeline, self._problems = pipeline, len(labels)
        self._labels = [label for label in labels if not label.failure]
        self._analyses = [Analysis.of(label) for label in self._labels]
        self._searches: list[CauseSearch] = [a.search for a in self._analyses if a.search]
        self._by_problem = [label.responsibilities for label in self._labels]
        measured = {
            f: [shares[f] for shares in self._by_problem if f in shares] for f in pipeline.features
        }
        self.responsibility = {f: fmean(values) for f, values in measured.items() if values}
        ranks = (self._feature(name, values) for name, values in measured.items())
        self.features = sorted(ranks, key=lambda row: row["rank"] or math.inf)

    @property
    def pass_rate(self) -> float:
        """Of all problems, with those that could not be run."""
        solved = sum(fmean(o.correct for o in label.baseline) for label in self._labels)
        return solved / self._problems

    @property
    def means(self) -> dict[str, dict[str, float]]:
        return global_means(self._labels)

    def categories(self) -> list[Row]:
        """A category's responsibility is the mean over its features."""
        by_problem = defaultdict(list)
        for shares in self._by_problem:
            members = defaultdict(list)
            for feature, value in shares.items():
                members[self.pipeline.fields[feature].category].append(value)
            for category, values in members.items():
                by_problem[category].append(fmean(values))
        means = {category: fmean(values) for category, values in by_problem.items()}
        ranks = (
            {"category": name, "n": len(values), **_estimate(values), "rank": _rank(name, means)}
            for name, values in by_problem.items()
        )
        return sorted(ranks, key=lambda row: row["rank"])

    def pairs(self) -> list[tuple[tuple[str, ...], int]]:
        """Pairs of features, by the number of problems on which they share a cause."""
        counts = Counter[tuple[str, ...]]()
        for search in self._searches:
            counts.update({pair for cause in search.causes for pair in combinations(cause, 2)})
        return sorted(counts.items(), key=lambda item: (-item[1], item[0]))

    def acceptance(self) -> list[Row]:
        seen = defaultdict(list)
        for attempt in (attempt for search in self._searches for attempt in search.attempts):
            seen[attempt.feature, attempt.operator].append(attempt.accepted)
        return [
            {"feature": name, "operator": operator, "tried": len(verdicts)}
            | {"accepted": sum(verdicts), "share": _mean(verdicts)}
            for name in self.pipeline.features
            for operator in get_args(Operator)
            if (verdicts := seen[name, operator])
        ]

    def summary(self, given: Sequence[str] = ()) -> Row:
        """`given` is a ranking to compare with, most important first."""
        searches = self._searches
        runs = [run for search in searches for run in search.executions]
        control = [failed for search in searches for failed in search.paraphrased]
        fresh = [run.fresh_runs for run in runs if run.failed and run.fresh_runs]
        calls, (again, reworded) = [s.calls for s in searches if s.calls], self._retested()
        undecided = sum([run.failed, *run.fresh_runs].count(None) for run in runs)
        return {
            "problems": self._problems,
            "failed": self._problems - len(self._labels),
            "solved": len(searches),
            "with_causes": sum(bool(search.causes) for search in searches),
            "causes": sum(len(search.causes) for search in searches),
            "executions": len(runs),
            "confirmations": sum(len(run.fresh_runs) for run in runs),
            "median_calls": median(calls) if calls else None,
            "most_calls": max(calls, default=None),
            "retested": len(again),
            "recurred": sum(again),
            "retested_paraphrased": len(reworded),
            "paraphrase_broke": sum(reworded),
            "unfinished": sum(not search.finished for search in searches),
            "undecided": undecided + sum(each.unusable_omissions for each in self._analyses),
            "unproved": sum(len(search.unproved) for search in searches),
            "uncorrupted": sum(len(self.pipeline.features) - len(s.corruptions) for s in searches),
            "refuted": sum(2 * repeats.count(False) >= len(repeats) for repeats in fresh),
            "audited": sum(search.audited for search in searches),
            "cured": sum(search.cured for search in searches),
            "paraphrase_runs": len(control) - control.count(None),
            "paraphrase_failures": control.count(True),
            "evenness": evenness(list(self.responsibility.values())),
            **{
                f"tau_{baseline}": self.tau({f["feature"]: f[baseline] for f in self.features})
                for baseline in ("nominated", "stage_removal")
            },
            "tau_given": self.tau({name: -place for place, name in enumerate(given)}),
        }

    def tau(self, scores: Mapping[str, float | None]) -> float | None:
        """Kendall's τ-b against responsibility, over the features that have both."""
        theirs = {n: score for n in self.responsibility if (score := scores.get(n)) is not None}
        return kendall_tau([self.responsibility[name] for name in theirs], list(theirs.values()))

    def _retested(self, feature: str | None = None) -> tuple[list[bool], list[bool]]:
        """Whether each run failed, with a fresh corruption and with a paraphrase."""
        retests = [r for s in self._searches for r in s.retests if feature in (None, *r.features)]
        return (
            [r.failed for r in retests if r.failed is not None],
            [r.paraphrase_failed for r in retests if r.paraphrase_failed is not None],
        )

    def _feature(self, name: str, values: Sequence[float]) -> Row:
        causes = [cause for search in self._searches for cause in search.causes if name in cause]
        stage = self.pipeline.stage_of(name).id
        effects = (node.effect for label in self._labels for node in label.nodes if node.id == name)
        without_stage = [
            fmean(o.correct for o in label.baseline) - fmean(o.correct for o in without)
            for label in self._labels
            if (without := label.without.get(stage))
        ]
        again, reworded = self._retested(name)
        return {
            "feature": name,
            "category": self.pipeline.fields[name].category,
            "n": len(values),
            **_estimate(values),
            "rank": _rank(name, self.responsibility) if values else None,
            "causes": len(causes),
            "joint_share": _mean([len(cause) > 1 for cause in causes]),
            "omission_effect": _mean([effect for effect in effects if effect is not None]),
            "stage_removal": _mean(without_stage),
            "nominated": _mean([name in a.nominated for a in self._analyses if a.nominated]),
            "recurred": _mean(again),
            "paraphrase_broke": _mean(reworded),
        }


def check_given_ranking(pipelines: Sequence[Pipeline], given: Sequence[str]) -> None:
    features = {name: None for pipeline in pipelines for name in pipeline.features}
    for name, count in Counter(given).items():
        if name not in features:
            hint = suggest(name, features)
            raise E2camError(f"labeler.ranking names {name!r}, which is no feature. {hint}")
        if count > 1:
            raise E2camError(f"labeler.ranking names {name} {count} times. List each once.")


def evenness(values: Sequence[float]) -> float | None:
    """1 where all features are equally responsible, and 0 where one bears it all."""
    if len(values) < 2 or not (total := sum(values)):
        return None
    return sum(v / total * math.log(total / v) for v in values if v) / math.log(len(values))


def _estimate(values: Sequence[float]) -> Row:
    """It is the paper's FR, not multiplied by 100."""
    return mean_columns("responsibility", values, 0, max([1, *values]))


def _rank(name: str, means: Mapping[str, float]) -> int:
    return 1 + sum(other > means[name] + 1e-12 for other in means.values())


def _mean(values: Sequence[float]) -> float | None:
    """As a percentage."""
    return 100 * fmean(values) if values else None
