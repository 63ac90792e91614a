from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from builders import SUM, with_runner
from exact import exact_accuracy, exact_effect
from worlds import label_in_world

from e2cam.designers.shapes import Shape
from e2cam.graph.team import VOTE, Agent, Edge, Team
from e2cam.labeling.e2.paper import PaperOptions
from e2cam.runtime.roles import POOLS, ROLES
from e2cam.runtime.run import RunSpec
from e2cam.simulation.backend import SimulatedBackend
from e2cam.simulation.synthetic import synthetic_tasks
from e2cam.simulation.world import TOPICS, Heard, World, topic_of
from e2cam.tasks.datasets.benchmarks import BENCHMARKS, load_benchmark

WORLD = World(7)
TASKS = synthetic_tasks("calibration", 10)


def outcomes(team, task, runs):
    async def work(runner):
        return [(await runner.measure(RunSpec(team, task, (i,))))[0] for i in range(runs)]

    return with_runner(SimulatedBackend(WORLD, [task]), work)


@pytest.mark.parametrize(
    ("shape", "task"),
    [
        (Shape("complete"), TASKS[0]),
        (Shape("random", 4, decider=VOTE), TASKS[1]),
        (Shape("complete", 3, rounds=2), TASKS[2]),
        (Shape("star", 4, decider=VOTE), SUM),
    ],
)
def test_exact_accuracy_is_what_running_the_team_gives(shape, task):
    team, runs = shape.propose(task), 1500
    exact = exact_accuracy(WORLD, team, task)
    measured = sum(outcome.correct for outcome in outcomes(team, task, runs)) / runs
    assert measured == pytest.approx(exact, abs=3 * (exact * (1 - exact) / runs) ** 0.5)


@pytest.mark.parametrize(
    ("kind", "sign"), [("helpful", 1), ("redundant", 1), ("useless", 0), ("harmful", -1)]
)
def test_each_kind_of_edge_has_its_sign(kind, sign):
    experts = [role for role in ROLES if WORLD.speciality(role) == topic_of(TASKS[0].statement)]
    roles = next((a, b) for a in experts for b in ROLES if WORLD.link(a, b).kind == kind)
    team = Team((Agent("s", roles[0]), Agent("r", roles[1])), (Edge("s", "r"),))
    effect = round(exact_effect(WORLD, team, TASKS[0], team.edges[0]), 9)
    assert (effect > 0) - (effect < 0) == sign


def test_a_second_redundant_message_adds_nothing():
    one, other, receiver = next(
        (a, b, c)
        for a, b, c in permutations(ROLES, 3)
        if WORLD.link(a, c).kind == WORLD.link(b, c).kind == "redundant"
    )
    inbox = [Heard(one, True), Heard(other, True)]
    chances = [WORLD.agent_chance(receiver, "money", inbox[:count]) for count in range(3)]
    assert chances[0] < chances[1] == chances[2]


def test_each_topic_has_its_specialist_and_worlds_differ():
    def specialities(seed):
        return tuple(World(seed).speciality(role) for role in POOLS["knowledge"][:5])

    assert set(specialities(1)) == set(TOPICS)
    assert len({specialities(seed) for seed in range(10)}) > 5
    assert [topic_of(task.statement) for task in TASKS] == list(TOPICS) * 2


def test_noise_repeats_for_one_prompt_and_is_redrawn_for_another():
    team = Shape("chain", 1).propose(SUM)
    reworded = replace(team, agents=(replace(team.agents[0], prompt="Other words."),))
    answers = [[o.answer for o in outcomes(t, SUM, 20)] for t in (team, team, reworded)]
    assert answers[0] == answers[1] != answers[2]


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize(("repetitions", "tasks", "widest"), [(5, 60, 1.1), (80, 10, 0.32)])
@pytest.mark.slow
def test_intervals_cover_the_exact_effects(paired, repetitions, tasks, widest):
    cases = Shape("complete", 4).cases(synthetic_tasks("test", tasks))
    labels = label_in_world(WORLD, cases, PaperOptions(paired=paired, repetitions=repetitions))
    low, exact, high = np.transpose(
        [
            (edge.effect_low, exact_effect(WORLD, team, task, edge.edge), edge.effect_high)
            for (task, team), label in zip(cases, labels, strict=True)
            for edge in label.edges
        ]
    )
    assert np.mean((low <= exact) & (exact <= high)) >= 0.9
    assert np.mean(high - low) < widest


@pytest.mark.parametrize("name", BENCHMARKS)
def test_real_benchmarks_can_be_simulated(data_dir, name):
    # Without their documents, whose marks would hand them to the ideal readers.
    tasks = [replace(task, documents=()) for task in load_benchmark(name, "calibration")[:4]]
    graded = [
        outcome for task in tasks for outcome in outcomes(Shape("star").propose(task), task, 10)
    ]
    assert all(outcome.answer is not None for outcome in graded)
    assert {outcome.correct for outcome in graded} == {True, False}
