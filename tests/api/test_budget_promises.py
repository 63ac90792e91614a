"""A budget keeps its word, or is refused."""

import random
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from builders import team_of
from loopback import LoopbackServer

import e2cam
from e2cam import E2camError, Price, Sampling, Server


def changed(team, name, **changes):
    return replace(team, agents=[replace(a, **changes) if a.id in name else a for a in team.agents])


TEAM = changed(team_of("abcde", decider="vote"), "ab", model="big")
CHEAP, DEAR = Price(1, 1), Price(10, 40)


def tasks(name, count):
    return [e2cam.make_task(f"Sum {name}{n}", 4) for n in range(count)]


def solver(body):
    """Each agent is right three times in four, and wrong answers seldom match."""
    system, user = (message["content"] for message in body["messages"])
    rng = random.Random(re.search(r"Sum \w+", user)[0] + system)
    answer = 4 if rng.random() < 0.75 else rng.randint(5, 50)
    return "So. " * rng.randint(10, 20) + f"\nAnswer: {answer}"


@pytest.fixture(scope="module")
def server():
    with LoopbackServer(solver, others=["big"]) as server:
        yield server


@pytest.fixture(scope="module")
def llm(server):
    return Server(server.url, server.model)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, llm):
    folder, options = tmp_path_factory.mktemp("promises"), {"repetitions": 1, "joint": False}
    e2cam.label(TEAM, tasks("train", 40), llm, out=folder, options=options, cache_dir=folder)
    brief = {"trainer": {"max_epochs": 2}, "data": {"cache_dir": None}, "model": {"width": 8}}
    own = {"encoder": {"_target_": "explaining.Words"}, "model": "adaptive"}
    return e2cam.train(folder, out=folder / "explainer", **brief | own).folder


@pytest.fixture
def explainer(trained):
    return e2cam.load_explainer(shutil.copytree(trained, "explainer"), trust_code=True)


@pytest.mark.parametrize("change", ["inherited prices", "added prices", "another team"])
@pytest.mark.slow
def test_a50_is_refused_until_its_threshold_is_set_and_then_saves_half(
    explainer, server, llm, change
):
    job = {"trust_code": True, "topology": TEAM, "llm": llm}
    if change == "inherited prices":
        big = Server(server.url, "big", price=DEAR)
        job |= {"llm": replace(llm, price=CHEAP), "backends": {"large": big}}
    elif change == "added prices":
        job["topology"] = changed(changed(TEAM, "abcde", price=CHEAP), "abc", price=DEAR)
    else:
        job["topology"] = team_of("abc", "ab bc")

    def evaluate():
        test = {"dataset": tasks("test", 40), "budget": "A50", "repeats": 1}
        return e2cam.run(
            "evaluate", "explainer=explainer", "wandb.mode=disabled", **job, **test
        ).value["explainer"]

    sent = len(server.requests)
    with pytest.raises(E2camError, match="never measured with this team's") as refusal:
        evaluate()
    assert len(server.requests) == sent
    command, *words = re.search("`e2cam (.*)`", str(refusal.value))[1].split()
    job["dataset"] = tasks("new", 40)
    promised = e2cam.run(command, *words, "dry_run=true", **job).calls
    assert 0 < e2cam.run(command, *words, **job).calls <= promised
    del job["dataset"]
    arm = evaluate()
    saved = arm.tokens_saved if change == "another team" else arm.money_saved
    assert saved == pytest.approx(50, abs=10)
    assert not Path(explainer.folder, "calibration.json").exists()


def test_run_refuses_what_a50_was_not_set_for_or_cannot_reach(explainer, llm):
    assert explainer.run(TEAM, "Sum x", llm).steps
    dear = changed(TEAM, "abcde", price=DEAR)
    for team, budget, cause in [
        (dear, "A50", "this team's prices"),
        (TEAM.pinning("a"), "A50", "this team's pins"),
        (TEAM.without(["a"]), "A50", "this team's size"),
        (TEAM, "A50+S4", "this team's max_steps"),
        (TEAM, "A95", r"saves at most \d+% on this team"),
    ]:
        with pytest.raises(E2camError, match=cause):
            explainer.run(team, "Sum x", llm, budget=budget)
    e2cam.calibrate(explainer, dear, tasks("new", 20), llm, out="c", max_drop=None)
    assert explainer.run(dear, "Sum x", llm).money


@pytest.mark.slow
def test_an_adaptive_auto_holds_for_its_steps_prices_and_thresholds(explainer, llm):
    llm, budgets = replace(llm, price=DEAR), ["A30", "A95"]
    team = changed(TEAM, "ab", price=DEAR)

    def calibrate(name, **more):
        return e2cam.calibrate(explainer, team, tasks(name, 60), llm, out=name, **more)

    assert calibrate("new", max_drop=60, budgets=budgets) == "A30"
    (gauge,) = explainer._trained.live_gauges
    assert not {*gauge.questions} & {*explainer._trained.calibration.questions}
    assert explainer.run(team, "Sum x", llm, budget="auto").steps
    with pytest.raises(E2camError, match=r"max_steps=null.*budgets=A30\+S1"):
        explainer.run(team, "Sum x", llm, budget="auto", max_steps=1)
    test = {"explainer": "explainer", "topology": team, "dataset": tasks("test", 1), "llm": llm}
    with pytest.raises(E2camError, match="max_steps=null"):
        e2cam.run("evaluate", budget="auto", max_steps=1, trust_code=True, **test)
    with pytest.raises(E2camError, match=r"unlike this in .*prices"):
        explainer.run(team, "Sum x", replace(llm, price=CHEAP), budget="auto")
    calibrate("other", max_drop=None)
    with pytest.raises(E2camError, match="since set anew"):
        explainer.run(team, "Sum x", llm, budget="auto")


def test_auto_is_refused_outside_its_team_model_and_sampling_on_every_path(explainer, llm):
    e2cam.calibrate(
        explainer, TEAM, tasks("new", 40), llm, out="c", max_drop=60, budgets=["E0+N40"]
    )
    (task,) = tasks("test", 1)
    with_a_model = [
        lambda team, llm: explainer.run(team, task, llm, budget="auto"),
        lambda team, llm: e2cam.evaluate(explainer, team, [task], llm, budget="auto", out="e"),
        lambda team, llm: e2cam.to_langgraph(explainer.prune(team, task, "auto"), llm, kind="text"),
        lambda team, llm: e2cam.to_graphflow(explainer.prune(team, task, "auto"), llm, kind="text"),
    ]
    without = [explainer.prune, explainer.score, explainer.explain]
    others = changed(TEAM, "c", prompt="Guess."), TEAM.pinning("e"), changed(TEAM, "a", price=DEAR)
    for call in with_a_model:
        call(TEAM, llm)
        for team, model, cause in [
            (others[0], llm, "another team"),
            (TEAM, replace(llm, tag="tuned"), "the model"),
            (TEAM, replace(llm, sampling=Sampling(temperature=0.1)), "temperature=0.7"),
        ]:
            with pytest.raises(E2camError, match=f"{cause}.*give the budget E0\\+N40"):
                call(team, model)
    for call in without:
        call(changed(TEAM, "c", documents=["A note."]), task, "auto")
        for team in others:
            with pytest.raises(E2camError, match="another team"):
                call(team, task, "auto")


def test_a_bare_question_asks_for_the_kind_of_answer_that_training_did(explainer, server, llm):
    def prompts(question):
        server.requests.clear()
        explainer.run(TEAM, question, llm, budget="E0+N0")
        return {body["messages"][1]["content"] for body in server.requests}

    assert prompts("Sum x") == prompts(e2cam.make_task("Sum x", 4))
    assert prompts(e2cam.make_task("Sum x")) == prompts("Sum x")
    assert prompts(e2cam.make_task("Sum x", "four")) != prompts("Sum x")

    trained, options = explainer._trained, e2cam.make_task("Sum x", choices=["3", "4"])
    trained.card = trained.card.model_copy(update={"kinds": ("choice", "code", "number")})
    assert prompts(options.statement) == prompts(options)
    with pytest.raises(E2camError, match="does not say how to answer"):
        prompts("Sum x")
