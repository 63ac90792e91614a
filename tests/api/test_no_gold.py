import json
from pathlib import Path

import pytest
from outputs import rows
from talk import EXPLAINER

import e2cam
from e2cam import Agent, E2camError, Team
from e2cam.labeling.label_file import read_labels

QUESTIONS = [e2cam.make_task(f"How many is {n}?", id=n) for n in range(4)]


def source(turn):
    return "Answer: $1,200.00"


def idle(turn):
    return "I have nothing to add."


def decide(turn):
    """It writes the number differently with and without the idle agent's message."""
    senders = [message.sender for message in turn.messages]
    return "Answer: " + ("7" if "a" not in senders else "1200" if "b" in senders else "1,200.0")


TEAM = Team([Agent("a", "Source", function=source), Agent("b", "Idle", function=idle)])
TEAM = Team(TEAM.agents, decider_function=decide)


@pytest.mark.parametrize("options", [{}, {"nodes": "removal"}])
def test_a_part_matters_if_the_teams_answer_changes_without_it(options):
    labeler = "paper" if options else "fast"
    summary = e2cam.label(TEAM, QUESTIONS, out="labels", labeler=labeler, options=options)
    assert (summary.accuracy, summary.agreement) == (None, 100)
    for label in read_labels(Path("labels")):
        assert label.reference == "1200"
        assert {node.id: node.effect for node in label.nodes} == {"a": 1, "b": 0}


def test_agreement_is_never_called_accuracy_and_the_whole_team_is_no_given():
    def moody(turn):
        return f"Answer: {turn.seed % 2}"

    team = Team([Agent(name, "Guesser", function=moody) for name in "abc"], decider="vote")
    tasks = [e2cam.make_task(f"Pick {n}") for n in range(40)]
    explainer = e2cam.load_explainer(EXPLAINER)
    results = e2cam.evaluate(explainer, team, tasks, budget="E0+N34", out="e", repeats=1)
    assert results["none"].accuracy is None
    assert 25 < results["none"].agreement < 75
    assert float(rows(Path("e/results.csv"))[0]["agreement"]) == results["none"].agreement
    for name in ("results.csv", "evaluation.html"):
        assert "accuracy" not in Path("e", name).read_text().lower()


def test_fidelity_ignores_the_gold_answers_and_costs_no_more_calls():
    def run(out, *words):
        shared = "labeler.paired=true", "labeler.repetitions=2", "dataset=synthetic", "limit=3"
        words = "labeler=paper", *words
        return e2cam.run("label", *shared, *words, llm="simulated", out=out, cache_dir="calls")

    assert run("gold").calls > 0
    assert run("agreeing", "fidelity=true").calls == 0
    for label in read_labels(Path("agreeing")):
        assert all(o.correct == (o.answer == label.reference) for o in label.baseline)
        assert label.baseline[0].correct


def test_a_team_that_gives_no_answer_makes_no_label():
    team = Team([Agent("a", "Idle", function=idle)], decider="vote")
    with pytest.raises(E2camError, match="no answer to agree with"):
        e2cam.label(team, [e2cam.make_task("Which?", choices=["red", "blue"])], out="labels")


def test_some_missing_answers_are_a_mistake():
    with pytest.raises(E2camError, match="Task 0 has no answer, and others have one"):
        e2cam.label(TEAM, [e2cam.make_task("What is 1 + 1?", 2), *QUESTIONS], out="labels")


def test_an_open_question_demands_no_short_answer_and_a_score_is_the_effect():
    prompts = []

    def writer(turn):
        prompts.append(turn.chat[1]["content"])
        return " ".join(["A poem.", *(message.text for message in turn.messages)])

    def score(task, reply):
        return 0.9 if "1,200" in reply else 0.6

    team = Team(TEAM.agents, decider_function=e2cam.versioned(writer, 1))
    tasks = [e2cam.make_task(f"Write poem {n}.", open_ended=True) for n in range(2)]
    with pytest.raises(E2camError, match="open-ended"):
        e2cam.label(team, tasks, out="labels")
    assert e2cam.label(team, tasks, out="labels", grader=score).accuracy == pytest.approx(90)
    assert not [prompt for prompt in prompts if "End with" in prompt]
    effects = {node.id: node.effect for node in read_labels(Path("labels"))[0].nodes}
    assert effects == pytest.approx({"a": 0.3, "b": 0})

    def same(task, first, second):
        return ("1,200" in first) == ("1,200" in second)

    e2cam.label(team, tasks, out="agreeing", same_answer=same)
    assert [node.effect for node in read_labels(Path("agreeing"))[0].nodes] == [1, 0]


def test_a_judges_calls_count_towards_max_calls():
    verdicts = []

    def judge(task, reply):
        verdicts.append(reply)
        return "1" in reply

    def varied(turn):
        return f"Answer: {hash((turn.seed, turn.messages)) % 1000}"

    team = Team([Agent(a, "Guesser", function=varied) for a in "abc"], decider_function=varied)
    tasks = [e2cam.make_task(f"Pick {n}", 1) for n in range(30)]
    summary = e2cam.label(
        team, tasks, out="labels", grader=e2cam.versioned(judge, 1), max_calls=120
    )
    sent = json.loads(Path("labels/summary.json").read_text())["spent"]["sent"]
    assert (summary.failed, summary.labelled > 2) == (0, True)
    assert 60 < sent + len(verdicts) <= 120


def test_unpaired_runs_give_a_useless_edge_no_effect():
    def toss(turn):
        return f"Answer: {turn.seed % 2}"

    team = Team(TEAM.agents, [("a", "b")], decider_function=toss)
    tasks = [e2cam.make_task(f"Pick {n}") for n in range(150)]
    e2cam.label(team, tasks, out="labels", labeler="paper", options={"repetitions": 1})
    assert abs(sum(label.edges[0].effect for label in read_labels(Path("labels")))) < 25


def test_a_grader_is_never_shown_a_hidden_answer():
    with pytest.raises(E2camError, match="hides the answers"):
        e2cam.run("label", "fidelity=true", dataset="synthetic", grader=lambda task, reply: True)
