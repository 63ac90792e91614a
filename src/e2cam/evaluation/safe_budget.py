"""Picks the budget that saves most tokens, among those shown to lose little accuracy.

A few tasks are spent on a survey, which fixes the candidates and their order. On the rest, the
candidates are tested by the fallback procedure: each has an equal share of the allowed error, and
one that passes hands all that it holds to the next of its kind that saves more. The chance that
any budget passes wrongly is then at most the allowed error, whichever of the tests are run.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from e2cam.evaluation.betting import LossTest, tasks_to_pass
from e2cam.graph.budget import NO_PRUNING, Cut

FORMAT = "e2cam-candidates/1"
_FEWEST_SURVEYED, _MOST_SURVEYED = 20, 100
_SMALLEST_BATCH = 50
Verdict = Literal["chosen", "passed", "not shown", "saves less", "saves nothing"]


@dataclass(frozen=True)
class Promise:
    max_drop: float  # points of accuracy
    confidence: float

    def __str__(self) -> str:
        points = "1 point" if self.max_drop == 1 else f"{self.max_drop:g} points"
        return f"a loss of at most {points} at {100 * self.confidence:g}% confidence"

    def tasks_needed(self, candidates: int, loss: float = 0.0, variance: float = 0.0) -> int:
        """With the survey's. By default, for a budget that changes no answer."""
        level = (1 - self.confidence) / candidates
        tested = tasks_to_pass(self.max_drop / 100, level, loss, variance)
        totals = range(tested, tested + _MOST_SURVEYED + 1)
        return next(total for total in totals if total - survey_size(total) >= tested)


class Paired(NamedTuple):
    """A budget against the unpruned team, with one entry for each task."""

    losses: NDArray[np.float64]  # from -1 to 1; where a run failed, the most that it could be
    tokens: NDArray[np.float64]  # 0 in both, where a run failed
    unpruned_tokens: NDArray[np.float64]

    @property
    def saving(self) -> float:
        unpruned = float(self.unpruned_tokens.sum())
        return 100 * (1 - float(self.tokens.sum()) / unpruned) if unpruned else 0.0


Measure = Callable[[Sequence[Cut], slice], Mapping[Cut, Paired]]  # runs budgets on some tasks


@dataclass(frozen=True)
class Finding:
    budget: Cut
    verdict: Verdict
    tasks: int
    loss: float  # in points, as observed
    changed: float  # the variance of a task's loss, in percent: about the answers that changed
    tokens_saved: float


@dataclass(frozen=True)
class Choice:
    budget: Cut = NO_PRUNING
    findings: tuple[Finding, ...] = ()  # the one that saves most comes first
    tasks_used: int = 0  # the first so many


def survey_size(tasks: int) -> int:
    return min(max(tasks // 20, _FEWEST_SURVEYED), _MOST_SURVEYED)


def choose_budget(
    candidates: Sequence[Cut], tasks: int, measure: Measure, promise: Promise
) -> Choice:
    """The tasks must be in random order, and only the survey's may have shaped the candidates."""
    if not candidates or tasks < promise.tasks_needed(len(candidates)):
        return Choice()
    surveyed, error = survey_size(tasks), 1 - promise.confidence
    seen, verdicts = dict(measure(candidates, slice(surveyed))), dict[Cut, Verdict]()
    ranked = sorted(candidates, key=lambda budget: seen[budget].saving, reverse=True)

    def new_test(budget: Cut, levels: Sequence[float]) -> LossTest:
        return LossTest(promise.max_drop / 100, levels, tasks - surveyed, seen[budget].losses)

    for budget in candidates:
        if seen[budget].saving <= 0:
            verdicts[budget] = "saves nothing"
        elif new_test(budget, [error]).is_hopeless:
            verdicts[budget] = "not shown"  # and so it takes no share of the error
    tested = [budget for budget in ranked if budget not in verdicts]

    def passes(budget: Cut) -> bool:
        """Runs the budget only when its verdict is asked for, and only until that is settled."""
        if budget not in verdicts:
            milder = [b for b in tested[tested.index(budget) + 1 :] if type(b) is type(budget)]
            test = new_test(budget, [error * (1 + n) / len(tested) for n in range(1 + len(milder))])
            while (start := surveyed + test.done) < tasks:
                if test.strictest_passed == 0 or test.is_hopeless:
                    break
                stop = min(tasks, start + max(_SMALLEST_BATCH, start // 8))
                batch = measure([budget], slice(start, stop))[budget]
                seen[budget] = Paired(*np.hstack([seen[budget], batch]))
                test.add(batch.losses)
            lacking = test.strictest_passed  # so many milder budgets must pass, and lend it a share
            passed = lacking is not None and all(map(passes, milder[:lacking]))
            verdicts[budget] = "passed" if passed else "not shown"
        return verdicts[budget] == "passed"

    chosen, findings = next(filter(passes, tested), NO_PRUNING), []
    for budget in ranked:
        verdict = "chosen" if budget == chosen else verdicts.get(budget, "saves less")
        losses = seen[budget].losses
        figures = 100 * float(losses.mean()), 100 * float(losses.var()), seen[budget].saving
        findings.append(Finding(budget, verdict, len(losses), *figures))
    return Choice(chosen, tuple(findings), max(finding.tasks for finding in findings))


def tasks_for_more(choice: Choice, promise: Promise) -> tuple[Cut, int] | None:
    """Of the budgets that would save more and look safe, the nearest to a proof, and its tasks."""
    count = len(choice.findings)
    needs = {
        finding.budget: promise.tasks_needed(count, finding.loss / 100, finding.changed / 100)
        for finding in takewhile(lambda finding: finding.verdict != "chosen", choice.findings)
        if finding.verdict == "not shown" and finding.loss < promise.max_drop - 1e-6
    }
    return min(needs.items(), key=lambda item: item[1], default=None)
