"""Do the labels and the explainer recover the planted structure of simulated worlds?

Pruned teams are scored by their exact accuracy, so only labelling and training add noise.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean

import numpy as np

from e2cam.evaluation.statistics import mean_change
from e2cam.experiments.studies.labelling import (
    Row,
    accuracies,
    label_in_world,
    random_accuracies,
    random_cases,
)
from e2cam.explainer.examples import Example
from e2cam.explainer.options import TrainingOptions
from e2cam.explainer.role_averages import RoleAverages
from e2cam.explainer.trained import TrainedExplainer
from e2cam.explainer.training import Training
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule, prune
from e2cam.labeling.e2.options import PaperOptions
from e2cam.labeling.labels import Label, LabelRules
from e2cam.labeling.summary import summarise
from e2cam.labeling.utility import NodeUtility, UtilityRule
from e2cam.runtime.executor import Case
from e2cam.simulation.exact import exact_effect
from e2cam.simulation.topics import topic_of
from e2cam.simulation.world import World

_BUDGETS = (Budget.parse("E25+N20"), Budget.parse("E25+N60"))
_NODE_UTILITIES: tuple[NodeUtility, ...] = ("incident", "removal")


def rows(
    world: World,
    train_tasks: int,
    test_tasks: int,
    training_seeds: int,
    training: TrainingOptions = TrainingOptions(),
) -> Iterator[Row]:
    """One row for each labelling option and budget."""
    cases, test = random_cases("calibration", train_tasks), random_cases("test", test_tasks)
    seeded = [training.changed(seed=seed) for seed in range(training_seeds)]
    for paired in (False, True):
        # Labels that removed agents hold all that the incident option needs too.
        labels, _ = label_in_world(world, cases, PaperOptions(paired=paired, nodes="removal"))
        coverage, width = interval_coverage(world, cases, labels)
        for nodes in _NODE_UTILITIES:
            rule = UtilityRule(nodes=nodes)
            derived = [LabelRules(rule, budgets=()).fill(x, x.measurements()) for x in labels]
            examples = [Example.of(label, rule) for label in labels]
            pruners = [Training(examples, options).run() for options in seeded]
            for budget in _BUDGETS:
                yield {
                    "runs": "paired" if paired else "independent",
                    "nodes": nodes,
                    "budget": str(budget),
                    "coverage": 100 * coverage,
                    "interval_width": 100 * width,
                    "no_signal": summarise(derived).no_signal,
                    **_compare(world, test, pruners, RoleAverages.of(examples), budget),
                }


def interval_coverage(
    world: World, cases: Sequence[Case], labels: Sequence[Label]
) -> tuple[float, float]:
    """The share of the edges' intervals that hold the exact effect, and their mean width."""
    intervals = [
        (edge.effect_low, exact_effect(world, team, task, edge.edge), edge.effect_high)
        for (task, team), label in zip(cases, labels, strict=True)
        for edge in label.edges
    ]
    low, exact, high = np.array(intervals).T
    return float(np.mean((low <= exact) & (exact <= high))), float(np.mean(high - low))


def _compare(
    world: World,
    test: Sequence[Case],
    pruners: Sequence[TrainedExplainer],
    table: RoleAverages,
    budget: Budget,
) -> Row:
    tasks, teams = [task for task, _ in test], [team for _, team in test]
    accuracy = partial(accuracies, world, test)
    pruned = [pruner.prune(teams, [task.statement for task in tasks], budget) for pruner in pruners]
    explainer = np.array([accuracy(variants) for variants in pruned])
    at_random = [random_accuracies(world, test, like, seed) for seed, like in enumerate(pruned)]
    by_role = accuracy([prune(team, table.scores(team), budget, PruningRule()) for team in teams])
    has_specialist = (
        any(world.speciality(agent.role) == topic_of(task.statement) for agent in team.agents)
        for variants in pruned
        for team, task in zip(variants, tasks, strict=True)
    )
    return {
        "unpruned": float(accuracy(teams).mean()),
        "explainer": float(explainer.mean()),
        **mean_change(explainer - at_random).columns("vs_random"),
        **mean_change(explainer - by_role).columns("vs_role_averages"),
        "specialist_kept": 100 * fmean(has_specialist),
    }
