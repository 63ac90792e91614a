from collections import Counter
from dataclasses import replace

import pytest
import torch
from builders import Scripted, teams, with_runner
from explaining import Words
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import BIRTHPLACE, with_marks

from e2cam.designers.shapes import Shape
from e2cam.designers.topology import OwnTopology
from e2cam.errors import E2camError
from e2cam.explainer.features import tensors_of
from e2cam.explainer.relations import Relations
from e2cam.explainer.state import State
from e2cam.graph.team_file import graph_id, team_from_dict, team_to_dict
from e2cam.labeling.e2.fast import FastOptions
from e2cam.llm.calls import Sampling
from e2cam.runtime.roles import dealt
from e2cam.runtime.run import RunSpec
from e2cam.runtime.runner import Executor

READERS = Shape("readers", rounds=2, roles=("Reader",)).propose(BIRTHPLACE)
TEXTS = [document.shown for document in BIRTHPLACE.documents]


def requests_of(team, task=BIRTHPLACE):
    backend = Scripted(lambda request: "Nothing.")
    with_runner(backend, lambda runner: runner.run(RunSpec(team, task, ())))
    return backend.requests


def test_readers_hear_each_other_only_in_the_second_round():
    assert (len(READERS.agents), len(READERS.edges), READERS.calls) == (5, 20, 11)
    assert all(edge.temporal and edge.source != edge.target for edge in READERS.edges)


@settings(max_examples=25)
@given(teams())
def test_each_document_reaches_exactly_one_agent_and_never_the_decider(team):
    ((_, team),) = OwnTopology("team", {}, team).cases([BIRTHPLACE])
    sizes = [len(agent.documents) for agent in team.agents]
    assert max(sizes) - min(sizes) <= 1
    run, prompts = RunSpec(team, BIRTHPLACE, ()), {r.seed: r.messages for r in requests_of(team)}
    for text in TEXTS:
        (holder,) = (agent.id for agent in team.agents if text in agent.documents)
        seeing = {seed for seed, sent in prompts.items() if any(text in m.content for m in sent)}
        assert seeing == {run.seed(holder, index) for index in range(team.rounds)}


def features(team):
    return tensors_of([State.start(BIRTHPLACE.question, team)], Relations(), Words(), {})


@settings(max_examples=15)
@given(st.lists(st.booleans(), min_size=10, max_size=10))
def test_marks_change_no_prompt_and_no_feature(marks):
    tasks = BIRTHPLACE, with_marks(BIRTHPLACE, marks)
    first, second = (requests_of(dealt(READERS, task), task) for task in tasks)
    assert first == second
    one, other = (features(dealt(READERS, t)) for t in tasks)
    assert all(torch.equal(one[key], other[key]) for key in one)


def test_the_explainer_sees_every_document_of_an_agent():
    team = dealt(READERS, BIRTHPLACE)
    first, *others = team.agents
    edited = replace(first, documents=(first.documents[0], BIRTHPLACE.question))
    before, after = (features(each) for each in (team, replace(team, agents=(edited, *others))))
    assert after["node_features"][0, -8] == pytest.approx(1)  # the cosine with the question
    assert before["node_features"][0, -8] < 0.9
    assert not torch.equal(before["edge_attr"], after["edge_attr"])


@pytest.mark.parametrize("gone", READERS.agent_ids)
def test_a_removal_changes_nobody_elses_documents(gone):
    whole = dealt(READERS, BIRTHPLACE)
    smaller = dealt(whole.without([gone]), BIRTHPLACE)
    assert smaller.agents == tuple(agent for agent in whole.agents if agent.id != gone)
    sent = "".join(m.content for request in requests_of(smaller) for m in request.messages)
    assert [text for text in TEXTS if text not in sent] == sorted(
        whole.agent(gone).documents, key=TEXTS.index
    )


def test_the_deal_differs_by_task_and_favours_no_agent():
    deals = [dealt(READERS, replace(BIRTHPLACE, id=str(n))) for n in range(500)]
    holders = Counter(a.id for team in deals for a in team.agents if TEXTS[0] in a.documents)
    assert len(holders) == 5
    assert min(holders.values()) > 70


def test_a_dealt_team_survives_its_file_and_is_not_dealt_other_documents():
    team = dealt(READERS, BIRTHPLACE)
    assert team_from_dict(team_to_dict(team)) == team
    assert graph_id(team) != graph_id(READERS) == graph_id(team.without_documents())
    with pytest.raises(E2camError, match="holds others already"):
        dealt(team, replace(BIRTHPLACE, documents=BIRTHPLACE.documents[:3]))


def test_a_reader_who_only_quotes_gives_no_answer_in_a_live_run_as_in_its_label():
    team = dealt(READERS, BIRTHPLACE)
    labeler = FastOptions(repetitions=1, joint=False).labeler("films", "scripted", Sampling(), 0)

    async def both(runner):
        talk = Executor(RunSpec(team, BIRTHPLACE, ()), runner.speak)
        live = await talk.take_all(with_answers=True)
        return live.calls, (await labeler.label(BIRTHPLACE, team, runner)).runs[0].calls

    for calls in with_runner(Scripted(lambda request: "Answer: Port Wren"), both):
        assert {call.agent: call.answer for call in calls if call.answer} == {"": "port wren"}
