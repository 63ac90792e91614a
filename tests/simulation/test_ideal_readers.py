from dataclasses import replace

import pytest
from builders import with_runner
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import BIRTHPLACE, DIRECTOR, FILM, OTHERS, holding, with_marks

from e2cam.designers.shapes import Shape
from e2cam.graph.team import Edge
from e2cam.llm.store import CallStore
from e2cam.runtime.roles import dealt
from e2cam.runtime.run import RunSpec
from e2cam.simulation.backend import SimulatedBackend
from e2cam.simulation.marks import Marks
from e2cam.simulation.world import World

APART = [[FILM, OTHERS[0]], [DIRECTOR, OTHERS[1]], OTHERS[2:4]]


def run(team, task=BIRTHPLACE, store=None):
    backend = SimulatedBackend(World(0), [task])
    return with_runner(backend, lambda runner: runner.measure(RunSpec(team, task, ())), store)


@pytest.mark.parametrize(
    ("team", "is_right"),
    [
        (holding(APART, "a~b"), True),
        (holding(APART, "ab"), True),
        (holding(APART), False),
        (holding(APART, "b~a c~b a~c"), False),
        (holding(APART[1:], "b~a"), False),
        (holding([[DIRECTOR, FILM], OTHERS]), True),
        (holding([BIRTHPLACE.documents], decider="vote"), True),
        (holding(APART, "a~b", output="b"), True),
        (holding(APART, "a~b", output="a"), False),
    ],
)
def test_the_answer_is_right_only_if_every_supporting_document_arrives(team, is_right):
    assert run(team)[0].correct == is_right


def test_every_message_has_the_same_form():
    replies = run(holding(APART, "a~b"))[1].by_turn
    said = [replies[turn].reply.text for turn in [("a", 0), ("b", 0), ("c", 0), ("b", 1)]]
    assert said == [f"{d.shown} …" for d in (FILM, OTHERS[1], OTHERS[2], DIRECTOR)]


def test_first_hops_are_those_that_the_question_names_or_else_all():
    assert Marks.of(BIRTHPLACE).first_hops == {FILM.shown}
    unnamed = replace(BIRTHPLACE, question="Where was she born?")
    assert Marks.of(unnamed).first_hops == {FILM.shown, DIRECTOR.shown}


def test_the_marks_name_the_needed_parts():
    team = holding(APART, "a~b b~a a~c c~b")
    assert Marks.of(BIRTHPLACE).needed(team) == {"a", "b", Edge("a", "b", temporal=True)}


@settings(max_examples=60)
@given(st.data())
def test_a_pruned_team_is_right_exactly_when_all_that_is_needed_is_kept(data):
    named = replace(BIRTHPLACE, question="Salt Road or Hamlet 0?", id=str(data.draw(st.integers())))
    task = with_marks(named, [True, True, *[data.draw(st.booleans())] * 2, *[False] * 6])
    size = data.draw(st.sampled_from([3, 5, 10]))
    team = dealt(Shape("readers", size, rounds=2, roles=("Reader",)).propose(task), task)
    gone = data.draw(st.sets(st.sampled_from(team.agent_ids), max_size=1))
    kept = team.keeping({*team.agent_ids} - gone, data.draw(st.sets(st.sampled_from(team.edges))))
    marks = Marks.of(task)
    assert run(kept, task)[0].correct == marks.all_kept(team, kept)
    assert run(marks.needed_part(team), task)[0].correct


def test_stored_replies_are_not_reused_once_the_marks_change(tmp_path):
    one_hop = with_marks(BIRTHPLACE, [True] + [False] * 9)
    grades = [run(holding(APART), t, CallStore(tmp_path))[0].correct for t in (BIRTHPLACE, one_hop)]
    assert grades == [False, True]
