from dataclasses import replace

import pytest
from builders import SUM, Scripted, budgets, rules, scored_teams, team_of, with_runner
from hypothesis import given
from hypothesis import strategies as st

import e2cam
from e2cam.errors import E2camError
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule, Scores, prune, prune_at_random
from e2cam.graph.team import Agent, Edge, Team
from e2cam.graph.team_file import graph_id, team_from_dict, team_to_dict
from e2cam.llm.calls import Price, Sampling
from e2cam.runtime.models import Backends
from e2cam.runtime.run import RunSpec

OWN = {"model": "big", "sampling": {"temperature": 0.0}, "price": {"input": 1.0, "output": 4.0}}
FILE = {
    "nodes": [{"id": "a", "role": "Critic", **OWN}, {"id": "b", "role": "Critic"}],
    "edges": [{"source": "a", "target": "b"}],
    "output": "b",
    "keep": ["a->b"],
}


def test_models_prices_and_pins_survive_a_file_and_networkx():
    team = e2cam.from_networkx(e2cam.to_networkx(team_from_dict(FILE)))
    assert team_from_dict(team_to_dict(team)) == team
    a = team.agent("a")
    assert (a.model, a.sampling, a.price) == ("big", (("temperature", 0),), Price(1, 4))
    assert (team.output, team.pinned) == ("b", {"a", "b", Edge("a", "b")})


def test_a_graph_id_follows_what_runs_and_not_prices_or_pins():
    team = team_from_dict(FILE)

    def with_a(**changes):
        return graph_id(replace(team, agents=[replace(team.agents[0], **changes), team.agents[1]]))

    assert with_a(price=None) == graph_id(replace(team, keep=())) == graph_id(team)
    others = {with_a(model="small"), with_a(sampling=()), graph_id(replace(team, output=None))}
    assert len(others | {graph_id(team)}) == 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"keep": ["a->c"]}, "no agent or edge 'a->c' to keep"),
        ({"output": "c"}, "no agent of the team"),
        ({"decider": "vote"}, "both an output agent and a decider"),
        ({"nodes": [{"id": "a", "role": "R", "sampling": {"temp": 1}}]}, "temperature"),
        ({"nodes": [{"id": "a", "role": "R", "sampling": {"top_p": 2}}]}, "a: sampling.top_p"),
        ({"nodes": [{"id": "a", "role": "R", "price": {"input": -1, "output": 1}}]}, "from 0 up"),
    ],
)
def test_a_bad_key_names_its_cause(change, message):
    with pytest.raises(E2camError, match=message):
        team_from_dict(FILE | change)


def test_each_agent_calls_its_own_model_and_the_output_agent_answers():
    backend = Scripted(lambda request: f"{request.model}. Answer: 4")
    run = RunSpec(team_from_dict(FILE), SUM, ())
    _, trace = with_runner(backend, lambda runner: runner.measure(run))
    sent = [(request.model, request.sampling.temperature) for request in backend.requests]
    assert sent == [("big", 0), (None, 0.7)]
    assert trace.answer == "None. Answer: 4"


def test_of_two_useless_agents_the_dear_one_goes_first():
    prices = {"needed": 10, "dear": 10, "cheap": 1}
    team = Team(Agent(name, "R", "p", price=Price(p, p)) for name, p in prices.items())
    scores = Scores({"needed": 0.9, "dear": 0.31, "cheap": 0.3}, {})
    kept = prune(team, scores, Budget.parse("E0+N33"), PruningRule())
    assert kept.agent_ids == ("needed", "cheap")


@given(scored_teams(), budgets, rules, st.data())
def test_no_pruner_removes_what_is_pinned(scored, budget, rule, data):
    team, scores = scored
    team = team.pinning(data.draw(st.lists(st.sampled_from([*team.agent_ids, *team.edges]))))
    kept = prune(team, scores, budget, rule)
    rival = prune_at_random(team, kept, seed=0)
    for pruned in (kept, rival):
        assert team.pinned <= {*pruned.agent_ids, *pruned.edges}
    assert (len(rival.agents), len(rival.edges)) == (len(kept.agents), len(kept.edges))


def test_a_pinned_agent_takes_a_place_in_the_budget():
    team = team_of("abcd").pinning(["d"])
    scores = Scores({"a": 0.9, "b": 0.8, "c": 0.7, "d": 0.0}, {})
    assert prune(team, scores, Budget.parse("E0+N50"), PruningRule()).agent_ids == ("a", "d")


@pytest.mark.parametrize(("decider", "left"), [("vote", ["a", "b->c"]), ("c", ["a"])])
def test_pins_survive_an_import_that_names_a_decider(decider, left):
    graph = e2cam.to_networkx(team_of("abc", "ab bc", keep=["a", "b->c"]))
    team = e2cam.from_networkx(graph, decider=decider)
    assert team.keep == team_of("abc", "ab bc", keep=left).keep


def test_a_call_costs_the_price_of_the_back_end_that_took_it(tmp_path):
    team = Team([Agent("a", "R", "p", model="same")], decider="vote")
    free, dear = (e2cam.Server("http://127.0.0.1:1", "same", price=Price(p, 0)) for p in (0, 1e6))
    prices = Backends(free, {"thinker": dear}, (), tmp_path).prices  # which starts neither

    async def work(runner):
        named = replace(runner, model="same", sampling=Sampling(thinking=True))
        runner = replace(runner, model="same", prices=prices, others={"thinker": named})
        return runner.money(await runner.run(RunSpec(team, SUM, ())))

    backend = Scripted()
    assert with_runner(backend, work) == 10
    assert [request.sampling.thinking for request in backend.requests] == [True]
