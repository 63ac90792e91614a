"""How good an explainer does each labeler buy for a number of calls?

Pruned teams are scored by their exact accuracy, so only labelling and training add noise.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from e2cam.designers.designer import propose_all
from e2cam.designers.shapes import Shape
from e2cam.evaluation.statistics import mean_change
from e2cam.experiments.studies.labelling import accuracies, label_in_world, random_accuracies
from e2cam.explainer.examples import examples_from
from e2cam.explainer.options import TrainingOptions, UtilityChanges
from e2cam.explainer.training import Training
from e2cam.graph.budget import Budget
from e2cam.labeling.e2.options import FastOptions, PaperOptions
from e2cam.labeling.labels import Label
from e2cam.runtime.executor import Case
from e2cam.simulation.synthetic import synthetic_tasks
from e2cam.simulation.world import World

Row = dict[str, Any]
_TEAMS = Shape("random", agents=5)
_BUDGETS = tuple(map(Budget.parse, ("E25+N20", "E50+N0", "E25+N60")))
_FRACTIONS = (30, 10, 3)
# With the paper's default, utilities of agents from their edges, it does not beat random pruning.
_PAPERS = {
    "paper, paired": PaperOptions(paired=True, nodes="removal"),
    "paper, independent": PaperOptions(nodes="removal"),
}
_LEAST_CALLS_A_GRAPH = 20
_LEAST_GRAPHS = 2  # training needs one to validate


@dataclass(frozen=True)
class LabelEfficiencyStudy:
    calls: int = 30_000  # the paper's protocol gets these, and every labeler fractions of them
    test_tasks: int = 300
    training: TrainingOptions = TrainingOptions()

    def rows(self, world: World) -> Iterator[Row]:
        """One row for each labeler, number of calls and budget."""
        test = propose_all(_TEAMS, synthetic_tasks("test", self.test_tasks), 1)
        unpruned = float(accuracies(world, test, [team for _, team in test]).mean())
        questions = [task.statement for task, _ in test]
        for labeler, calls, sent, labels, agent_weight in self._labellings(world):
            if len(labels) < _LEAST_GRAPHS:
                continue
            pruner = Training(
                examples_from(labels, UtilityChanges(agent_weight=agent_weight)), self.training
            ).run()
            for budget in _BUDGETS:
                pruned = pruner.prune([team for _, team in test], questions, budget)
                yield {
                    "evidence": "simulated",
                    "world": world.seed,
                    "labeler": labeler,
                    "calls": calls,
                    "sent": sent,
                    "graphs": len(labels),
                    "budget": str(budget),
                    "unpruned": unpruned,
                    "accuracy": float(accuracies(world, test, pruned).mean()),
                    "random": float(random_accuracies(world, test, pruned).mean()),
                }

    def _labellings(
        self, world: World
    ) -> Iterator[tuple[str, int, int, Sequence[Label], float | None]]:
        """The labeler, its calls, those sent, its labels, and any other weight to learn under."""
        tasks = synthetic_tasks("calibration", self.calls // _LEAST_CALLS_A_GRAPH)
        cases: Sequence[Case] = propose_all(_TEAMS, tasks, 1)
        fractions = [self.calls // fraction for fraction in _FRACTIONS]
        for name, options in _PAPERS.items():
            labels, sent = label_in_world(world, cases, options, self.calls)
            for calls in (*fractions, self.calls):
                count = min(bisect_left(sent, calls) + 1, len(labels))
                yield name, calls, sent[count - 1], labels[:count], None
        for calls in fractions:
            labels, sent = label_in_world(world, cases, FastOptions(), calls)
            yield "fast", calls, sent[-1], labels, None
            if calls == self.calls // 10:
                yield "fast, agent_weight=0", calls, sent[-1], labels, 0.0


def over_worlds(rows: Sequence[Mapping[str, Any]]) -> list[Row]:
    """Means, and leads over random pruning and over the better protocol with all the calls."""
    points = defaultdict[tuple[str, str, int], list[Mapping[str, Any]]](list)
    for row in sorted(rows, key=lambda row: row["world"]):
        points[row["budget"], row["labeler"], row["calls"]].append(row)

    def mean(point: Sequence[Mapping[str, Any]], key: str = "accuracy") -> float:
        return fmean(row[key] for row in point)

    most, summary = max(row["calls"] for row in rows), []
    for (budget, labeler, calls), point in sorted(points.items()):
        rival = max(_PAPERS, key=lambda name: mean(points[budget, name, most]))
        best = {row["world"]: row["accuracy"] for row in points[budget, rival, most]}
        leads = {
            "vs_random": [row["accuracy"] - row["random"] for row in point],
            "vs_rival": [row["accuracy"] - best[row["world"]] for row in point],
        }
        summary.append(
            {
                "evidence": "simulated",
                "budget": budget,
                "labeler": labeler,
                "calls": calls,
                "share_of_calls": calls / most,
                "worlds": len(point),
                **{key: mean(point, key) for key in ("sent", "graphs", "accuracy", "random")},
                **mean_change(leads["vs_random"]).columns("vs_random"),
                "rival": rival,
                **mean_change(leads["vs_rival"]).columns("vs_rival"),
            }
        )
        if (labeler, calls) == (rival, most):  # it has no lead over itself
            summary[-1] |= dict.fromkeys(("vs_rival", "vs_rival_low", "vs_rival_high"))
    return summary
