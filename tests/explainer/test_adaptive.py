import random
import re
from dataclasses import replace
from itertools import permutations

import pytest
import torch
from builders import SUM, Scripted, role_of, said, team_of, with_runner
from explaining import SMALL

from e2cam.errors import E2camError
from e2cam.explainer.adaptive.policy import Policy, replayed
from e2cam.explainer.adaptive.replay import Replay, Taken
from e2cam.explainer.adaptive.state import RunGraph
from e2cam.explainer.adaptive.training import _cost, _costs
from e2cam.explainer.examples import examples_from, graded_calls
from e2cam.explainer.trained import TrainedExplainer
from e2cam.explainer.training import Training
from e2cam.graph.budget import parse_budget
from e2cam.labeling.e2.options import FastOptions
from e2cam.llm.calls import Completion, Sampling
from e2cam.plugins import shared, shipped
from e2cam.pruners.adaptive import AdaptiveStrategy
from e2cam.runtime.executor import senders_by_turn
from e2cam.runtime.run import RunSpec

VOTING = team_of("abcde", decider="vote")
DEBATE = team_of("abc", "ab a~c b~a", rounds=2)
OPTIONS = SMALL.changed(adaptive=shipped("model", "adaptive")["adaptive"]).changed(
    adaptive={"model": {"width": 16}, "trainer": {"max_epochs": 6}, "optimizer": {"lr": 0.01}}
)


def tasks(name, count):
    return [replace(SUM, id=f"{name}{n}", question=f"Sum {name}{n}") for n in range(count)]


def solver(request):
    """Each agent is right three times in four, and wrong answers seldom match."""
    question = re.search(r"Sum \w+", request.messages[1].content)[0]
    rng = random.Random(f"{question} {role_of(request)}")
    answer = 4 if rng.random() < 0.75 else rng.randint(5, 50)
    return Completion(
        f"Answer: {answer}", "stop", len(request.messages[1].content), rng.randint(20, 40)
    )


def labels(team, count, script=solver):
    labeler = FastOptions(repetitions=1, joint=False).labeler("sums", "scripted", Sampling(), 0)

    async def label_all(runner):
        return [await labeler.label(task, team, runner) for task in tasks("train", count)]

    return with_runner(Scripted(script), label_all)


@pytest.fixture(scope="module")
def explainer(tmp_path_factory):
    examples = examples_from(labels(VOTING, 120) + labels(DEBATE, 10), with_calls=True)
    Training(examples, OPTIONS).run().save(folder := tmp_path_factory.mktemp("adaptive"))
    return TrainedExplainer.load(folder, trust_code=True)


def run(explainer, budget, task, team=VOTING, script=solver):
    backend, strategy = Scripted(script), AdaptiveStrategy(explainer, parse_budget(budget))
    trace, decisions = with_runner(
        backend, lambda r: strategy.explained(RunSpec(team, task, ()), r)
    )
    return backend.requests, trace.team, trace, decisions


def test_it_saves_what_was_asked_and_beats_as_many_agents_chosen_beforehand(explainer):
    test = [(task, VOTING) for task in tasks("test", 144)]
    test += [(task, DEBATE) for task in tasks("test", 12)]  # as in training
    traces = {
        budget: [run(explainer, budget, *case)[2] for case in test] for budget in ("A0", "A45")
    }
    whole, spent = (sum(trace.tokens for trace in traces[budget]) for budget in traces)
    assert 100 * (1 - spent / whole) == pytest.approx(45, abs=6)
    # Three agents that vote cost more, and are right about 88% of the time.
    assert sum(trace.answer == "Answer: 4" for trace in traces["A45"]) >= 0.92 * len(test)


@pytest.mark.parametrize("team", [VOTING, DEBATE])
def test_skipped_agents_are_never_called_and_the_cost_is_the_servers(explainer, team):
    for task in tasks("test", 10):
        requests, ran, trace, _ = run(explainer, "A55", task, team)
        assert {role_of(request) for request in requests} - {None} == set(ran.agent_ids)
        assert trace.tokens == sum(solver(request).tokens for request in requests)
        assert len(requests) == trace.steps
    assert len(requests) < team.calls


def test_neither_the_gold_answer_nor_an_unasked_reply_changes_a_decision(explainer):
    for task in tasks("test", 10):
        _, ran, _, decisions = run(explainer, "A55", task)

        def others_differ(request, asked=ran.agent_ids):
            return solver(request) if role_of(request) in asked else "Answer: 999"

        explainer.policy.cache_clear()
        assert (
            run(explainer, "A55", replace(task, answer="7"), script=others_differ)[3] == decisions
        )


@pytest.mark.parametrize("steps", [1, 2])
def test_max_steps_bounds_the_calls_in_sequence(explainer, steps):
    traces = [run(explainer, f"A30+S{steps}", task)[2] for task in tasks("test", 10)]
    assert max(trace.steps for trace in traces) <= steps < max(len(t.calls) for t in traces)


def test_a_pinned_agent_always_speaks(explainer):
    team, threshold = VOTING.pinning(["e", "d"]), explainer.threshold(parse_budget("A80"), VOTING)
    for label in labels(VOTING, 5):
        policy, replay = explainer.policy(team, label.question), Replay(graded_calls(label)[0])
        assert {("d", 0), ("e", 0)} <= replayed(policy, replay, threshold)[1].keys()


def test_a_replay_of_the_whole_run_is_the_run():
    (label,) = labels(DEBATE, 1)
    replay, taken = Replay(graded_calls(label)[0]), Taken()
    for turn, senders in senders_by_turn(DEBATE).items():
        taken[turn] = replay.ask(turn, senders, taken)
    assert taken == replay.whole
    assert sum(c.reply.tokens for _, c in taken.values()) == label.baseline[0].tokens


def test_labels_without_calls_and_static_explainers_are_refused_with_the_fix():
    examples = examples_from(labels(VOTING, 4))
    with pytest.raises(E2camError, match="Run `e2cam label` again"):
        Training(examples, OPTIONS).run()
    with pytest.raises(E2camError, match="model=adaptive"):
        Training(examples, SMALL).run().threshold(parse_budget("A50"), VOTING)


def test_texts_are_read_only_where_the_static_network_is_used(explainer):
    def mumbler(request):
        return replace(reply := solver(request), text=f"I am not sure at all.\n{reply.text}")

    examples = examples_from(labels(VOTING, 10), with_calls=True)
    reader = Training(examples, OPTIONS.changed(module={"fallback": False})).run()
    assert explainer.card.falls_back
    for trained in (explainer, reader):
        plain, mumbled = (
            run(trained, "A0", tasks("test", 1)[0], script=s)[3] for s in (solver, mumbler)
        )
        assert (plain == mumbled) == (trained is explainer)


@pytest.mark.parametrize("slip", ["0.5", "-7"])
def test_of_two_answers_it_distrusts_the_form_that_was_wrong_in_training(slip):
    def slipping(request):
        reply = solver(request)
        wrong = reply.text.removeprefix("Answer: ")
        return reply if wrong == "4" else replace(reply, text=f"Answer: {slip}{wrong}")

    examples = examples_from(labels(VOTING, 30, slipping), with_calls=True)
    policy = Training(examples, OPTIONS).run().policy(VOTING, "Sum")
    for answers in permutations([slip, "12"]):
        state = said("a", answers[0], "", 30, 30) | said("b", answers[1], "", 30, 30)
        assert state[policy.decide(state, 1).answer].answer == "12"


@pytest.mark.parametrize("steps", [None, 2])
def test_a_replay_decides_as_the_live_run_and_prices_every_threshold(explainer, steps):
    thresholds, budget = explainer.card.adaptive.thresholds, f"A45+S{steps}" if steps else "A45"
    for task, label in zip(tasks("train", 4), labels(VOTING, 4), strict=True):
        policy, replay = explainer.policy(VOTING, task.statement), Replay(graded_calls(label)[0])
        threshold = explainer.threshold(parse_budget(budget), VOTING)
        decisions, _ = replayed(policy, replay, threshold, steps)
        assert decisions == run(explainer, budget, task)[3]
        one_by_one = [_cost(policy, replayed(policy, replay, t, steps)[1]) for t in thresholds]
        assert _costs(policy, replay, steps) == one_by_one


def test_a_longer_question_makes_further_turns_dearer(explainer):
    policy, thresholds = explainer.policy(VOTING, "Sum"), explainer.card.adaptive.thresholds
    short, long = (
        sum(bool(policy.decide(said("a", "4", "4", read, 30), t).step) for t in thresholds)
        for read in (100, 1000)
    )
    assert long < short


@pytest.mark.parametrize(
    ("need", "senders_first", "steps", "first"),
    [(0.9, True, None, "a"), (0.1, True, None, "b"), (0.9, True, 1, "b"), (0.9, False, None, "b")],
)
def test_a_turn_waits_for_a_message_that_is_worth_its_senders_cost(
    need, senders_first, steps, first
):
    def network(graphs, budgets):
        return {"node": torch.tensor([0.01, 0.9]).logit(), "edge": torch.tensor([need]).logit()}

    graph = RunGraph(team_of("ab", "ab", decider="vote"), "Sum", shared(OPTIONS.encoder))
    policy = Policy(network, graph, {"any": (10, 10)}, {}, senders_first)
    assert list(policy.decide({}, 1.0, steps).step) == [(first, 0)]
