import json
import random
import re
from dataclasses import replace

import pytest
from builders import SUM, Scripted, role_of, team_of, teams, with_runner
from hypothesis import given, settings
from hypothesis import strategies as st

from e2cam.errors import E2camError
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule, prune
from e2cam.graph.team import Edge
from e2cam.labeling.e2.fast import FastOptions
from e2cam.labeling.e2.paired_runs import first_pass
from e2cam.labeling.e2.paper import PaperOptions
from e2cam.labeling.job import LabelJob
from e2cam.labeling.label_file import label_from, line_of, read_labels
from e2cam.labeling.summary import summarise
from e2cam.llm.calls import Sampling
from e2cam.llm.store import CallStore

TASKS = [replace(SUM, id=f"sum-{index}") for index in range(4)]


def fast(**options):
    return FastOptions(**options).labeler("sums", "scripted", Sampling(), 0)


def planted(is_right):
    """`is_right(speaker, senders that were right, all senders)`; the decider's name is None."""

    def reply(request):
        heard = re.findall(r"from (\w) \(.*\n.*Answer: (\d)", request.messages[1].content)
        right = {sender for sender, answer in heard if answer == "4"}
        answer = 4 if is_right(role_of(request), right, {sender for sender, _ in heard}) else 5
        return f"I heard {len(heard)}. Answer: {answer}"

    return Scripted(reply)


def noisy():
    """Every reply differs, so no two runs share a call by luck."""

    def reply(request):
        rng = random.Random(str(request))
        return f"Note {rng.getrandbits(60):x}. Answer: {rng.choice([4, 4, 5])}"

    return Scripted(reply)


def label(backend, team, **options):
    return with_runner(backend, lambda runner: fast(**options).label(SUM, team, runner))


def utilities(made):
    return {e.source + e.target: e.utility for e in made.edges} | {
        node.id: node.utility for node in made.nodes
    }


def label_within(backend, cases, max_calls, folder, store=None):
    labeler, leading = fast().within(cases, max_calls)
    return with_runner(backend, LabelJob(labeler, leading, folder).run, store)


def test_a_harmful_edge_scores_below_a_useless_one_and_that_below_a_helpful_one():
    def is_right(speaker, right, heard):
        return {"c": "a" in right, "d": "b" not in heard, None: "c" in right}.get(speaker, True)

    score = utilities(label(planted(is_right), team_of("abcd", "ac bd ab")))
    assert score["bd"] < score["ab"] == 0.5 < score["ac"]


@pytest.mark.parametrize(
    ("edges", "needs"),
    [
        ("ae be ce de", {"e": ["ab", "cd"], None: ["e"]}),  # two pairs into one agent
        ("ac bd ae", {"c": ["a"], "d": ["b"], None: ["cd"]}),  # two routes to the decider
    ],
)
def test_one_of_each_redundant_set_is_kept(edges, needs):
    def is_right(speaker, right, heard):
        return all(right & set(either) for either in needs.get(speaker, []))

    team, keep = team_of("abcde", edges), len(needs.get("e", "1"))
    budget = Budget.parse(f"E{100 - 100 * keep // len(team.edges)}+N0")

    def survives(made):
        scores = made.signed_rule.utilities(made, team)
        kept = [prune(team, scores, budget, PruningRule(), salt=str(salt)) for salt in range(12)]
        return all(label(planted(is_right), each).baseline[0].correct for each in kept)

    made = label(planted(is_right), team, agent_weight=0)
    joint = {j.part: made.joint_outcomes(j) for j in made.joint}
    assert [edge.effect for edge in made.edges if edge.edge in joint] == [0] * keep
    for with_it, without in joint.values():
        assert [o.correct for o in (*with_it, *without)] == [True] * 3 + [False] * 3
    assert survives(made)
    assert not survives(label(planted(is_right), team, agent_weight=0, joint=False))


def test_the_kept_agent_of_a_redundant_pair_is_the_sender_of_the_kept_edge():
    def is_right(speaker, right, heard):
        return {"c": bool(right), None: "c" in right}.get(speaker, True)

    made = label(planted(is_right), team_of("abcd", "ac bc"))
    edge, agent = made.joint
    (other,) = {"a", "b"} - {agent.part}
    assert edge.part.source == agent.part
    assert other in agent.removed
    assert edge.removed == (Edge(other, "c"),)


def test_a_needed_agent_that_is_wrong_itself_scores_above_a_useless_one():
    def is_right(speaker, right, heard):
        return {"a": False, None: "a" in heard}.get(speaker, True)

    score = utilities(label(planted(is_right), team_of("abc")))
    assert score["a"] > score["b"] == score["c"] == 0.5


def test_a_label_holds_each_distinct_call_with_what_it_heard():
    backend = noisy()
    made = label(backend, team_of("abc", "ab bc"), repetitions=1)
    line = json.loads(line_of(made))
    assert len(line["calls"]) == len(backend.requests) == made.calls_taken
    assert label_from(line) == made
    heard = {(c.agent, *(agent for agent, _ in c.read)) for run in made.runs for c in run.calls}
    assert {("a",), ("b",), ("b", "a"), ("c", "b"), ("", "a", "b", "c")} <= heard


def test_an_adviser_that_gives_no_answer_is_not_counted_as_wrong():
    backend = Scripted(lambda request: "Add them." if role_of(request) == "a" else "Answer: 4")
    assert set(utilities(label(backend, team_of("abc", "ab"))).values()) == {0.5}


def test_readers_who_were_asked_for_no_answer_are_not_graded():
    def reply(request):
        if role_of(request):
            return "Answer: 5" if role_of(request) == "a" else "Answer: 4"
        return "Answer: 4" if "from a" in request.messages[1].content else "Answer: 5"

    team = team_of("ab")
    team = replace(team, agents=[replace(a, documents=["A text."]) for a in team.agents])
    made = label(Scripted(reply), team)
    assert (utilities(made), made.baseline[0].share_right) == ({"a": 1, "b": 0.5}, None)


def test_a_task_that_no_removal_changes_gets_one_repetition_and_counts_as_no_signal():
    made = label(Scripted(), team_of("abc", "ab bc"))
    assert len(made.baseline) == 1
    assert summarise([made]).no_signal == 100


def test_only_undecided_parts_are_repeated():
    def reply(request):
        hears_a = "from a" in request.messages[1].content
        is_right = role_of(request) != "b" or hears_a or request.seed % 2
        return f"Answer: {4 if is_right else 5}"

    cases = [(replace(SUM, id=str(index)), team_of("abcd", "ab cd")) for index in range(10)]
    labels = [with_runner(Scripted(reply), lambda r, c=c: fast().label(*c, r)) for c in cases]
    assert (5, 2) in {tuple(len(made.without[edge.edge]) for edge in made.edges) for made in labels}


@settings(max_examples=25)
@given(teams(most=4))
def test_the_count_from_the_graph_is_the_number_of_calls_sent(team):
    backend = noisy()
    label(backend, team, repetitions=1, joint=False)
    assert len(backend.requests) == first_pass(team)


@settings(max_examples=25)
@given(teams(most=4), st.integers(0, 500))
def test_max_calls_is_never_passed(tmp_path_factory, team, extra):
    backend = noisy()
    limit = fast(repetitions=1, joint=False).most_calls(SUM, team)
    cases = [(task, team) for task in TASKS]
    labels = label_within(backend, cases, limit + extra, tmp_path_factory.mktemp("labels"))
    assert len(backend.requests) <= sum(made.allowance for made in labels) <= limit + extra


def test_too_few_calls_for_one_graph_are_refused():
    with pytest.raises(E2camError, match="the first graph takes 7"):
        fast().within([(SUM, team_of("ab", "ab"))], 1)


def test_larger_shares_give_the_labels_of_a_fresh_run_and_smaller_ones_lose_none(tmp_path):
    cases, store = [(task, team_of("abc", "ab bc")) for task in TASKS], CallStore(None)
    first = label_within(noisy(), cases, 30, tmp_path / "grown", store)
    grown = label_within(noisy(), cases, 300, tmp_path / "grown", store)
    assert len(first) < len(grown)
    assert grown == label_within(noisy(), cases, 300, tmp_path / "fresh")

    backend = noisy()
    label_within(backend, cases, 30, tmp_path / "grown")
    assert not backend.requests
    assert read_labels(tmp_path / "grown") == grown


def test_it_reuses_the_calls_of_the_papers_paired_protocol():
    paper = PaperOptions(paired=True, nodes="removal").labeler("sums", "scripted", Sampling(), 0)
    team, store, backend = team_of("abc", "ab bc"), CallStore(None), noisy()
    with_runner(noisy(), lambda runner: paper.label(SUM, team, runner), store)
    with_runner(backend, lambda runner: fast(joint=False).label(SUM, team, runner), store)
    assert not backend.requests
