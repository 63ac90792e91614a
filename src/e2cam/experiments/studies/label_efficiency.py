"""How good an explainer does each labeler buy for a number of calls?

Pruned teams are scored by their exact accuracy, so only labelling and training add noise.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from e2cam.evaluation.statistics import mean_change
from e2cam.experiments.studies.labelling import (
    Row,
    accuracies,
    label_in_world,
    random_accuracies,
    random_cases,
)
from e2cam.explainer.examples import examples_from
from e2cam.explainer.options import TrainingOptions, UtilityChanges
from e2cam.explainer.training import Training
from e2cam.graph.budget import Budget
from e2cam.labeling.e2.options import FastOptions, PaperOptions
from e2cam.labeling.labels import Label
from e2cam.simulation.world import World

_BUDGETS = tuple(map(Budget.parse, ("E25+N20", "E50+N0", "E25+N60")))
_FRACTIONS = (30, 10, 3)
# With the paper's default, utilities of agents from their edges, it does not beat random pruning.
_PAPERS = {
    "paper, paired": PaperOptions(paired=True, nodes="removal"),
    "paper, independent": PaperOptions(nodes="removal"),
}
_LEAST_CALLS_A_GRAPH = 20
_LEAST_GRAPHS = 2  # training needs one to validate


def rows(
    world: World,
    test_tasks: int,
    calls: int = 30_000,  # the paper's protocol gets these, and every labeler fractions of them
    training: TrainingOptions = TrainingOptions(),
) -> Iterator[Row]:
    """One row for each labeler, number of calls and budget."""
    test = random_cases("test", test_tasks)
    teams, questions = [team for _, team in test], [task.statement for task, _ in test]
    unpruned = float(accuracies(world, test, teams).mean())
    for labeler, allowed, sent, labels, agent_weight in _labellings(world, calls):
        if len(labels) < _LEAST_GRAPHS:
            continue
        examples = examples_from(labels, UtilityChanges(agent_weight=agent_weight))
        pruner = Training(examples, training).run()
        for budget in _BUDGETS:
            pruned = pruner.prune(teams, questions, budget)
            yield {
                "labeler": labeler,
                "calls": allowed,
                "sent": sent,
                "graphs": len(labels),
                "budget": str(budget),
                "unpruned": unpruned,
                "accuracy": float(accuracies(world, test, pruned).mean()),
                "random": float(random_accuracies(world, test, pruned).mean()),
            }


def _labellings(
    world: World, most: int
) -> Iterator[tuple[str, int, int, Sequence[Label], float | None]]:
    """The labeler, its calls, those sent, its labels, and any other weight to learn under."""
    cases = random_cases("calibration", most // _LEAST_CALLS_A_GRAPH)
    fractions = [most // fraction for fraction in _FRACTIONS]
    for name, options in _PAPERS.items():
        labels, sent = label_in_world(world, cases, options, most)
        for calls in (*fractions, most):
            count = min(bisect_left(sent, calls) + 1, len(labels))
            yield name, calls, sent[count - 1], labels[:count], None
    for calls in fractions:
        labels, sent = label_in_world(world, cases, FastOptions(), calls)
        yield "fast", calls, sent[-1], labels, None
        if calls == most // 10:
            yield "fast, agent_weight=0", calls, sent[-1], labels, 0.0


def over_worlds(rows: Sequence[Row]) -> list[Row]:
    """Means, and leads over random pruning and over the better protocol with all the calls."""
    points = defaultdict[tuple[str, str, int], list[Row]](list)
    for row in sorted(rows, key=lambda row: row["world"]):
        points[row["budget"], row["labeler"], row["calls"]].append(row)

    def mean(point: Sequence[Row], key: str = "accuracy") -> float:
        return fmean(row[key] for row in point)

    most, summary = max(row["calls"] for row in rows), []
    for (budget, labeler, calls), point in sorted(points.items()):
        rival = max(_PAPERS, key=lambda name: mean(points[budget, name, most]))
        best = {row["world"]: row["accuracy"] for row in points[budget, rival, most]}
        over_random = [row["accuracy"] - row["random"] for row in point]
        over_rival = [row["accuracy"] - best[row["world"]] for row in point]
        summary.append(
            {
                "evidence": "simulated",
                "budget": budget,
                "labeler": labeler,
                "calls": calls,
                "share_of_calls": calls / most,
                "worlds": len(point),
                **{key: mean(point, key) for key in ("sent", "graphs", "accuracy", "random")},
                **mean_change(over_random).columns("vs_random"),
                "rival": rival,
                **mean_change(over_rival).columns("vs_rival"),
            }
        )
        if (labeler, calls) == (rival, most):  # it has no lead over itself
            summary[-1] |= dict.fromkeys(("vs_rival", "vs_rival_low", "vs_rival_high"))
    return summary
