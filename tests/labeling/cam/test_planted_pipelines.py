from dataclasses import replace
from itertools import combinations
from statistics import fmean

import pytest
from builders import with_runner
from pipelines import METAGPT, cam_labeler

from e2cam.evaluation.ranking import FeatureRanking, evenness
from e2cam.labeling.cam.analysis import Analysis, responsibility
from e2cam.labeling.cam.searches import sets_of
from e2cam.labeling.cam.settings import CamOptions
from e2cam.simulation.backend import SimulatedBackend
from e2cam.simulation.pipelines import PipelineWorld, problem_of
from e2cam.simulation.synthetic import synthetic_problems
from e2cam.simulation.world import World

WORLD = PipelineWorld(7, most_slips=0, flake_rate=0)
TASKS = synthetic_problems("calibration", 30)
OPTIONS = CamOptions(confirm=0, paraphrases=0, omit_features=False, hide_readings=False)


def analyse(world, tasks, **options):
    backend = SimulatedBackend(World(world.seed), tasks, world)
    labeler = cam_labeler(METAGPT, replace(OPTIONS, **options).simulated)

    async def label(runner):
        return [await labeler.label(task, METAGPT.graph, runner) for task in tasks]

    return with_runner(backend, label)


def planted_causes(task):
    """The minimal sets that break a run with no noise."""
    problem, causes = problem_of(task.statement), set()
    for size in (1, 2, 3):  # a larger set that fails holds a planted one that fails too
        causes |= {
            features
            for features in sets_of(METAGPT.features, size)
            if not any(cause < features for cause in causes)
            and METAGPT.all_reach_the_code(features)
            and WORLD.is_broken_by(problem, features)
        }
    return causes


def found_and_planted(labels):
    return [
        (set(map(frozenset, search.causes)), planted_causes(task))
        for task, label in zip(TASKS, labels, strict=False)
        if (search := Analysis.of(label).search)
    ]


@pytest.fixture(scope="module")
def labels():
    return analyse(WORLD, TASKS)


def test_single_paired_overlapping_and_triple_causes_are_all_found(labels):
    pairs = found_and_planted(labels)
    assert all(found == planted for found, planted in pairs)
    assert {len(cause) for found, _ in pairs for cause in found} == {1, 2, 3}
    assert any(one & other for found, _ in pairs for one, other in combinations(found, 2))


@pytest.mark.parametrize(("method", "tasks"), [("paper", 6), ("exhaustive", 2)])
def test_the_other_searches_report_only_planted_causes(method, tasks):
    pairs = found_and_planted(analyse(WORLD, TASKS[:tasks], search=method))
    assert any(found for found, _ in pairs)
    assert all(found <= planted for found, planted in pairs)
    assert method == "paper" or all(found == planted for found, planted in pairs)


def test_the_group_search_takes_far_fewer_executions_than_the_papers():
    world = replace(WORLD, seed=9)
    group, paper = (
        FeatureRanking(METAGPT, analyse(world, TASKS[:2], search=s, baselines=False)).summary()[
            "executions"
        ]
        for s in ("group", "paper")
    )
    assert 0 < group <= 0.6 * paper


@pytest.mark.slow
def test_the_planted_ranking_is_recovered_through_noise():
    noisy = analyse(replace(WORLD, flake_rate=0.02), TASKS, confirm=3)
    planted = [causes for _, causes in found_and_planted(noisy)]
    exact = {f: fmean(responsibility(f, causes) for causes in planted) for f in METAGPT.features}
    assert FeatureRanking(METAGPT, noisy).tau(exact) >= 0.9


def test_the_ranking_averages_over_solved_problems_only(labels):
    labels = labels + analyse(replace(WORLD, flake_rate=1), TASKS[:3])
    ranking, planted = FeatureRanking(METAGPT, labels), [p for _, p in found_and_planted(labels)]
    top, order = ranking.features[0], [rank["feature"] for rank in ranking.features]
    own = [cause for causes in planted for cause in causes if top["feature"] in cause]
    assert (top["rank"], top["n"], top["causes"]) == (1, len(planted), len(own))
    assert len(planted) < len(labels)
    assert top["responsibility"] == pytest.approx(sum(1 / len(c) ** 2 for c in own) / len(planted))
    assert top["responsibility_low"] < top["responsibility"] < top["responsibility_high"]
    assert top["joint_share"] == pytest.approx(100 * fmean(len(cause) > 1 for cause in own))
    assert ranking.summary(order)["tau_given"] == -ranking.summary(order[::-1])["tau_given"] > 0.9
    assert len(ranking.categories()) == 4
    (pair, problems), *_ = ranking.pairs()
    assert problems == sum(any(set(pair) <= cause for cause in causes) for causes in planted)


def test_evenness():
    assert [evenness(v) for v in ([2, 2, 2], [1, 0, 0], [0, 0])] == [pytest.approx(1), 0, None]
