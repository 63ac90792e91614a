from statistics import fmean

import pytest
from explaining import trained
from pipelines import SMALL, cam_labeler

from e2cam.explainer.options import TrainingOptions
from e2cam.graph.budget import Budget
from e2cam.labeling.cam.settings import CamOptions
from e2cam.labeling.labels import NodeLabel
from e2cam.simulation.synthetic import synthetic_problems
from e2cam.simulation.world import topic_of

BUDGET = Budget.parse("E0+N50")
LABELER = cam_labeler(SMALL, CamOptions())


def problems(split, count):
    return [
        t for t in synthetic_problems(split, count) if topic_of(t.statement) in ("time", "money")
    ]


def needed(task):
    return "a" if topic_of(task.statement) == "time" else "b"


@pytest.fixture(scope="module")
def pruner():
    """A problem needs a or b by its topic. c is harmful when wrong, and mostly not measured."""

    def example(index, task):
        effects = {"a": 0, "b": 0, "c": 1 if index % 4 == 0 else None} | {needed(task): 1}
        nodes = [
            NodeLabel(id=name, effect=effect, utility=effect, responsibility=name == "c")
            for name, effect in effects.items()
        ]
        return LABELER.blank(task, SMALL.graph).model_copy(update={"nodes": nodes})

    examples = [example(*pair) for pair in enumerate(problems("calibration", 150))]
    changes = {"model": {"width": 32}, "trainer": {"max_epochs": 25}, "data": {"batch_size": 8}}
    return trained(examples, TrainingOptions().changed(**changes, budgets=[str(BUDGET)]))


def test_it_finds_the_feature_that_a_new_problem_needs_where_no_global_ranking_can(pruner):
    tasks = problems("test", 50)
    scores = pruner.score([SMALL.graph] * len(tasks), [t.statement for t in tasks], BUDGET)
    picks = [max("ab", key=score.agents.get) for score in scores]
    assert fmean(pick == needed(task) for pick, task in zip(picks, tasks, strict=True)) >= 0.9
    (means,) = pruner.card.feature_means.values()
    assert means["omission"] == {"a": 0.5, "b": 0.5, "c": 1}
    assert min(score.agents["c"] for score in scores) > 0.75  # masked, so never taught as 0


def test_responsibility_is_learned_apart_from_omission(pruner):
    (blame,) = pruner.responsibility(SMALL.graph, ["How many hours?"])
    assert blame["c"] > 0.5 > max(blame["a"], blame["b"])
