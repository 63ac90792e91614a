from dataclasses import replace

import pytest
from builders import SUM

from e2cam.designers.shapes import Shape
from e2cam.designers.topology import propose_all
from e2cam.runtime.roles import POOLS
from e2cam.simulation.synthetic import synthetic_tasks


@pytest.mark.parametrize("size", [1, 2, 5, 12])
def test_shapes_have_their_numbers_of_edges(size):
    expected = {
        "complete": size * (size - 1) // 2,
        "chain": size - 1,
        "star": size - 1,
        "layered": (size // 2) * ((size + 1) // 2),
    }
    assert {name: len(Shape(name, size).propose(SUM).edges) for name in expected} == expected


def test_a_star_sends_from_its_centre_and_a_chain_does_not():
    assert {edge.source for edge in Shape("star").propose(SUM).edges} == {"a1"}
    assert [edge.source for edge in Shape("chain", 4).propose(SUM).edges] == ["a1", "a2", "a3"]


def test_random_teams_repeat_for_a_task_and_vary_between_draws():
    shape = Shape("random", 8)
    teams = [team for _, team in propose_all(shape.propose, [SUM], 50)]
    assert teams[0] == shape.propose(SUM) != replace(shape, seed=1).propose(SUM)
    assert sum(len(team.edges) for team in teams) / (50 * 28) == pytest.approx(0.5, abs=0.05)


def test_equal_draws_are_labelled_once():
    assert len(propose_all(Shape("chain").propose, [SUM], 3)) == 1


def test_tasks_with_equal_teams_hold_one_copy_of_it():
    shape, tasks = Shape("random", agents=3), synthetic_tasks("test", 200)
    teams = [team for _, team in propose_all(shape.propose, tasks, 1)]
    assert teams == [shape.propose(task) for task in tasks]
    assert len(set(map(id, teams))) == len(set(teams)) < len(tasks)


@pytest.mark.parametrize("domain", POOLS)
def test_roles_are_dealt_in_turn_from_the_pool_of_the_task(domain):
    pool = POOLS[domain]
    team = Shape("chain", len(pool) + 1).propose(replace(SUM, domain=domain))
    assert [agent.role for agent in team.agents] == [*pool, pool[0]]
    assert all(agent.prompt for agent in team.agents)


def test_several_rounds_give_each_edge_a_temporal_twin():
    edges = Shape("chain", 3, rounds=2).propose(SUM).edges
    assert [edge.temporal for edge in edges] == [False, False, True, True]
