from functools import partial
from pathlib import Path

import pytest
from outputs import rows

from e2cam.experiments.studies import label_efficiency, recovery, redundancy
from e2cam.experiments.studies.label_efficiency import over_worlds
from e2cam.experiments.studies.labelling import label_in_world
from e2cam.experiments.studies.redundancy import RedundantWorld
from e2cam.explainer.examples import examples_from
from e2cam.explainer.options import TrainingOptions
from e2cam.explainer.targets import targets_of
from e2cam.explainer.training import Training
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule
from e2cam.labeling.e2.options import FastOptions
from e2cam.simulation.synthetic import synthetic_tasks

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _brief_training(monkeypatch):
    brief = TrainingOptions().changed(model={"width": 4}, trainer={"max_epochs": 1})
    for study in (label_efficiency, recovery, redundancy):
        monkeypatch.setattr(study, "rows", partial(study.rows, training=brief))


def test_the_recovery_study_reports_every_labelling_option(e2cam):
    e2cam("bench name=recovery worlds=9 training_seeds=1 train_tasks=5 test_tasks=5 out=b")
    options = {(row["runs"], row["nodes"], row["budget"]) for row in rows("b/recovery.csv")}
    assert len(options) == 2 * 2 * 2


def test_the_efficiency_study_keeps_fast_within_its_calls_and_plots_it(e2cam):
    assert "fast" in e2cam("bench name=label_efficiency worlds=9 calls=1000 test_tasks=4 out=b")
    fast = [row for row in rows("b/label_efficiency.csv") if row["labeler"] == "fast"]
    assert {row["calls"] for row in fast} == {"100", "333"}
    assert all(0 < int(row["sent"]) <= int(row["calls"]) for row in fast)
    assert Path("b/label_efficiency.png").read_bytes().startswith(b"\x89PNG")


def test_leads_are_paired_by_world_with_the_better_protocol():
    points = {
        ("paper, paired", 30): (50, 70),
        ("paper, independent", 30): (55, 60),
        ("fast", 3): (51, 73),
    }
    shared = {"budget": "E25+N20", "sent": 1, "graphs": 1, "random": 40}
    fast, *_ = over_worlds(
        [
            shared | {"world": world, "labeler": labeler, "calls": calls, "accuracy": accuracy}
            for (labeler, calls), accuracies in points.items()
            for world, accuracy in enumerate(accuracies)
        ]
    )
    assert (fast["rival"], fast["share_of_calls"], fast["vs_random"]) == ("paper, paired", 0.1, 22)
    assert [fast[f"vs_rival{end}"] for end in ("_low", "", "_high")] == [1, 2, 3]


def test_the_redundancy_study_compares_labelers(e2cam):
    e2cam("bench name=redundancy worlds=9 calls=1000 test_tasks=2 out=b")
    assert [int(row["sent"]) > 500 for row in rows("b/redundancy.csv")] == [True] * 4


def test_an_explainer_of_fast_labels_keeps_one_edge_of_each_redundant_pair():
    world, budget = RedundantWorld(101), Budget.parse("E75+N0")
    team = world.team
    cases = [(task, team) for task in synthetic_tasks("calibration", 10)]
    labels, _ = label_in_world(world, cases, FastOptions())
    pruner = Training(examples_from(labels), TrainingOptions(budgets=[str(budget)])).run()
    questions = [task.statement for task in synthetic_tasks("test", 10)]
    assert {world.pairs_kept(t) for t in pruner.prune([team] * 10, questions, budget)} == {1}


@pytest.mark.parametrize(("max_calls", "weight"), [(None, 5), (600, 40)])
def test_a_representative_weighs_more_where_few_graphs_were_searched(max_calls, weight):
    world = RedundantWorld(101)
    cases = [(task, world.team) for task in synthetic_tasks("calibration", 16 if max_calls else 3)]
    examples = examples_from(label_in_world(world, cases, FastOptions(), max_calls)[0])
    for example in (e for e in examples if e.representatives & {*e.team.edges}):
        weights = targets_of([example, *examples], "edge", [Budget.parse("E75+N0")], PruningRule())
        own = weights["weight"][: len(example.team.edges)]
        assert own.max() / own.min() == pytest.approx(weight, rel=0.4)
    assert any(example.representatives for example in examples)
