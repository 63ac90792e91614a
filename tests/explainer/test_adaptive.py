import random
import re
from dataclasses import replace
from statistics import fmean

import pytest
from builders import SUM, Scripted, role_of, team_of, with_runner
from explaining import ADAPTIVE, SMALL, trained

from e2cam.errors import E2camError
from e2cam.explainer import training
from e2cam.explainer.features import tensors_of
from e2cam.explainer.hindsight import Hindsight
from e2cam.explainer.policy import Policy
from e2cam.explainer.state import State
from e2cam.explainer.targets import Worth
from e2cam.explainer.thresholds import costs_by_threshold
from e2cam.explainer.trained import TrainedExplainer
from e2cam.graph.budget import parse_budget
from e2cam.labeling.e2.fast import FastOptions
from e2cam.llm.calls import Completion, Sampling
from e2cam.plugins import shared, shipped
from e2cam.pruners.adaptive import AdaptiveStrategy
from e2cam.runtime.run import Call, Run, RunSpec, senders_by_turn

VOTING = team_of("abcde", decider="vote")
DEBATE = team_of("abc", "ab a~c b~a", rounds=2)
OPTIONS = ADAPTIVE.changed(
    data={"batch_size": 64}, optimizer={"lr": 0.01}, trainer={"max_epochs": 6}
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
    trained(labels(VOTING, 120) + labels(DEBATE, 10), OPTIONS).save(
        folder := tmp_path_factory.mktemp("adaptive")
    )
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
    asked = 0
    for task in tasks("test", 10):
        requests, ran, trace, _ = run(explainer, "A55", task, team)
        asked += len(requests)
        assert {role_of(request) for request in requests} - {None} == set(ran.agent_ids)
        assert trace.tokens == sum(solver(request).tokens for request in requests)
        assert len(requests) == trace.steps
    assert asked < 10 * team.calls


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
        _, spoke = explainer.policy(team, label.question).replayed(Hindsight(label), threshold)
        assert {("d", 0), ("e", 0)} <= spoke.keys()


def test_a_replay_of_the_whole_run_is_the_run():
    (label,) = labels(DEBATE, 1)
    known, spoke = Hindsight(label), {}
    for turn, senders in senders_by_turn(DEBATE).items():
        spoke[turn] = known.ask(turn, senders, spoke)
    assert spoke == known.whole
    assert sum(call.reply.tokens for call in spoke.values()) == label.baseline[0].tokens


def test_labels_without_calls_and_static_explainers_are_refused_with_the_fix():
    ungraded = [label.model_copy(update={"runs": ()}) for label in labels(VOTING, 4)]
    with pytest.raises(E2camError, match="Run `e2cam label` again"):
        trained(ungraded, OPTIONS)
    with pytest.raises(E2camError, match="model=adaptive"):
        trained(ungraded, SMALL).threshold(parse_budget("A50"), VOTING)


def test_a_team_with_some_calls_of_unknown_cost_is_refused():
    def uncounted(request):
        return Completion("Answer: 4", "stop", 0, 0) if role_of(request) == "a" else solver(request)

    with pytest.raises(E2camError, match="unknown cost"):
        trained(labels(VOTING, 4, uncounted), OPTIONS.changed(trainer={"max_epochs": 1}))


@pytest.mark.parametrize(("model", "loss"), [("gine", "ranking"), ("mlp", "regression")])
def test_any_model_and_loss_can_serve_an_adaptive_budget(model, loss):
    own = {"model": shipped("model", model) | {"width": 8}, "loss": shipped("loss", loss)}
    explainer = trained(labels(VOTING, 20), OPTIONS.changed(**own))
    spent = [len(run(explainer, "A50", task)[0]) for task in tasks("test", 20)]
    assert sum(spent) / 100 == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize(
    ("answers", "made", "worths"),
    [
        ("44444", "", [1] * 5),  # any one would do
        ("45678", "", [fmean([1, 1 / 2, 1 / 3, 1 / 4, 1 / 5]), 0, 0, 0, 0]),  # it can only tie
        ("55444", "ab", [None, None, *[2 / 5] * 3]),  # none can mend it without another
        ("54678", "a", [None, fmean([1 / 2, 1 / 3, 1 / 4, 1 / 5]), 0, 0, 0]),
        ("45???", "", [3 / 4, 0, *[3 / 8] * 3]),  # no answer is worth what its successor is
        ("44567", "a", [None] * 5),
    ],
)
def test_a_call_is_worth_how_often_it_mends_the_vote_confirmation_included(answers, made, worths):
    replies = dict(zip("abcde", answers, strict=True))
    (label,) = labels(VOTING, 1, lambda request: f"Answer: {replies[role_of(request)]}")
    known = Hindsight(label)
    known.effects.update(dict.fromkeys("abcde", 0))
    found, _ = Worth()(State("Sum", Run(VOTING, tuple(known.whole[a, 0] for a in made))), known)
    for agent, value, worth in zip("abcde", found, worths, strict=True):
        if worth is not None:
            assert value == pytest.approx(worth, abs=1e-6)
        elif agent not in made:
            assert value != value  # not learned from, since the vote is right already


@pytest.mark.parametrize("steps", [None, 2])
def test_a_replay_decides_as_the_live_run_and_prices_every_threshold(explainer, steps):
    thresholds, budget = explainer.card.adaptive.thresholds, f"A45+S{steps}" if steps else "A45"
    for task, label in zip(tasks("train", 4), labels(VOTING, 4), strict=True):
        policy, known = explainer.policy(VOTING, task.statement), Hindsight(label)
        threshold = explainer.threshold(parse_budget(budget), VOTING)
        assert policy.replayed(known, threshold, steps)[0] == run(explainer, budget, task)[3]
        one_by_one = [policy.spent(policy.replayed(known, t, steps)[1]) for t in thresholds]
        assert costs_by_threshold(policy, known, steps) == one_by_one


@pytest.mark.parametrize(
    ("need", "steps", "first"), [(0.9, None, "a"), (0.1, None, "b"), (0.9, 1, "b")]
)
def test_a_turn_waits_for_a_message_that_is_worth_its_senders_cost(need, steps, first):
    def predict(state):
        return dict(zip(state.turns, [0.01, 0.9], strict=True)), {state.reads[0]: need}

    start = State.start("Sum", team_of("ab", "ab", decider="vote"))
    policy = Policy(predict, start, {"any": (10, 10)})
    assert list(policy.decide({}, 1.0, steps).step) == [(first, 0)]


@pytest.mark.parametrize(
    ("tokens", "threshold", "goes_on"), [(10, 1, True), (1000, 1, False), (0, 2, False)]
)
def test_a_long_call_foretells_dear_ones_and_an_uncounted_one_nothing(tokens, threshold, goes_on):
    start = State.start("Sum", team_of("ab", decider="vote"))
    policy = Policy(lambda _: (dict.fromkeys(start.turns, 0.6), {}), start, {"any": (10, 10)})
    first = Call("a", 0, (), Completion("Answer: 4", "stop", tokens, tokens), "4")
    assert bool(policy.decide({first.turn: first}, threshold).step) == goes_on


@pytest.mark.parametrize(
    ("answer", "reply", "is_derived"),
    [
        ("A", "Answer: A", False),
        ("B", "So B fits. Answer: B", True),
        ("1", "10 + 12 is 22. Answer: 1", False),
        ("-1", "1 - 2 = -1. Answer: -1", True),
        ("paris", "It is Paris. Answer: Paris", True),
    ],
)
def test_an_answer_is_derived_where_it_recurs_as_a_word(answer, reply, is_derived):
    call = Call("a", 0, (), Completion(reply, "stop", 1, 1), answer)
    tensors = tensors_of([State("Sum", Run(VOTING, (call,)))], None, shared(SMALL.encoder), {})
    assert tensors["node_features"][0, -1] == is_derived


@pytest.mark.parametrize(("count", "teams", "measured"), [(12, 1, 12), (100, 1, 20), (50, 2, 100)])
def test_thresholds_are_set_on_held_out_tasks_unless_those_are_too_few(
    count, teams, measured, monkeypatch
):
    seen = []
    monkeypatch.setattr(training, "gauged", lambda _, some: seen.extend(some))
    every = [label for ids in ("ab", "abc")[:teams] for label in labels(team_of(ids), count)]
    trained(every, OPTIONS.changed(trainer={"max_epochs": 1}))
    assert len(seen) == measured
