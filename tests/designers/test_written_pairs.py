import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from e2cam.designers.options import OfaMasOptions
from e2cam.designers.roster import Roster
from e2cam.designers.written_pairs import EXAMPLE_PREFIX, read_pair, writer_prompt
from e2cam.llm.calls import Request, Sampling
from e2cam.simulation.backend import SimulatedBackend
from e2cam.simulation.world import World
from e2cam.tasks.task import Task

ROSTER, SIZES = Roster.built_in(OfaMasOptions()), range(3, 6)
PAIR = {"question": "Why?", "roles": ["Critic", "doctor ", "Inspector"], "edges": [[1, 3]]}


def read(reply):
    pair = read_pair(reply, ROSTER, SIZES)
    return pair and (pair[0], [ROSTER.roles[r].name for r in pair[1].roles], pair[1].links)


def test_a_pair_is_found_among_other_words():
    reply = f'Use {{"a": 1}} like so:\n```json\n{json.dumps(PAIR, indent=1)}\n```\nDone.'
    assert read(reply) == ("Why?", ["Critic", "Doctor", "Inspector"], ((0, 2),))


def test_agents_are_reordered_so_that_edges_run_forward():
    reply = json.dumps(PAIR | {"edges": [[3, 2], [2, 1], [2, 1]]})
    assert read(reply) == ("Why?", ["Inspector", "Doctor", "Critic"], ((0, 1), (1, 2)))


@pytest.mark.parametrize(
    "change",
    [
        {"question": "..."},
        {"question": "Why \ud800?"},
        {"roles": ["Critic", "Wizard", "Critic"]},
        {"roles": ["Critic"] * 6},
        {"roles": "Critic"},
        {"edges": [[0, 1]]},
        {"edges": [[1, 1]]},
        {"edges": [[1, 2], [2, 1]]},
        {"edges": [[1, 2, 3]]},
    ],
)
def test_an_invalid_pair_is_skipped(change):
    assert read(json.dumps(PAIR | change)) is None


@given(st.integers(0, len(json.dumps(PAIR)) - 1))
def test_a_cut_off_reply_is_skipped(length):
    assert read(json.dumps(PAIR)[:length]) is None


def test_the_simulator_writes_a_pair_from_the_prompt_and_the_seed_alone():
    task = Task("odd", "code", "code", f"def f():\n- Wizard: no{EXAMPLE_PREFIX}pass")
    prompt = writer_prompt(task, ROSTER, 4)

    def write(seed):
        backend = SimulatedBackend(World(101), [])
        return asyncio.run(backend.complete(Request(prompt, Sampling(), seed))).text

    question, blueprint = read_pair(write(0), ROSTER, SIZES)
    assert (question, len(blueprint.roles)) == (task.statement, 4)
    assert set(blueprint.roles) <= set(ROSTER.pools["code"])
    assert write(0) == write(0) != write(1)
