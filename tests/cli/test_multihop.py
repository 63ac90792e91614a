import json
from pathlib import Path
from unittest.mock import create_autospec

import pytest
from outputs import rows
from reading import film_rows

import e2cam
from e2cam.explainer.trained import TrainedExplainer

TASKS = "dataset=file dataset.path=films.jsonl topology=readers"
QUICK = "encoder._target_=explaining.Words ~encoder.name trainer.max_epochs=2 wandb.mode=disabled"


@pytest.fixture
def films(e2cam):
    Path("films.jsonl").write_text("\n".join(map(json.dumps, film_rows(12))))
    return e2cam


@pytest.fixture
def scoring(monkeypatch):
    score = create_autospec(TrainedExplainer.score, side_effect=TrainedExplainer.score)
    monkeypatch.setattr(TrainedExplainer, "score", score)
    return score


class FirstThree:
    def prune(self, case):
        return case.team.keeping(case.team.agent_ids[:3], [])


def by_pruner(path, **setting):
    return {row["pruner"]: row for row in rows(Path(path)) if setting.items() <= row.items()}


def test_labels_are_scored_against_the_marks_with_the_calls_that_they_took(films):
    sent = {}
    for name in ("fast", "paper"):
        films(f"label llm=simulated {TASKS} labeler={name} labeler.repetitions=1 out={name}")
        sent[name] = json.loads(Path(name, "summary.json").read_text())["spent"]["sent"]
    films(f"evaluate against=marks {TASKS} labels=[fast,paper] budget=E0+N60 out=marks")
    found = by_pruner("marks/marks.csv")
    fast = found["fast_labels"]
    assert [float(fast[key]) for key in ("agent_auc", "edge_auc", "all_kept")] == [1, 1, 100]
    assert float(found["paper_labels"]["edge_auc"]) == 1
    assert {name: round(12 * float(found[f"{name}_labels"]["calls"])) for name in sent} == sent


def test_an_explainer_is_scored_against_the_marks_as_ideal_readers_would_score_it(films, scoring):
    films(f"label llm=simulated {TASKS} limit=8 out=labels")
    films(f"train labels=labels {QUICK} out=x")
    same = f"explainer=x trust_code=true {TASKS} budget=E75+N20 repeats=1"
    own = f"pruners=[marked] +pruner.mine._target_={__name__}.FirstThree"
    assert "marked/1" in films(f"evaluate {same} llm=simulated {own} wandb.mode=disabled out=run")
    scoring.reset_mock()
    films(f"evaluate {same} against=marks {own} out=marks")
    assert scoring.call_count == 1  # which builds the features
    run, marks = by_pruner("run/results.csv"), by_pruner("marks/marks.csv")
    assert {"explainer", "random", "similarity", "one_call", "mine"} <= marks.keys() == run.keys()
    assert float(marks["mine"]["all_kept"]) < float(marks["marked"]["all_kept"]) == 100
    assert "is no pruner" in films(
        f"evaluate {same} against=marks +pruner.mine._target_=explaining.Words", status=1
    )
    for arm, row in marks.items():
        assert float(row["all_kept"]) == pytest.approx(float(run[arm]["accuracy"])), arm
    assert [float(run[arm]["f1"]) for arm in ("none", "marked", "one_call")] == [100] * 3
    assert float(run["one_call"]["steps"]) == 1
    assert 0.5 < float(marks["explainer"]["edge_auc"]) <= 1

    explainer, (task, *_) = e2cam.load_explainer("x", True), e2cam.read_tasks("films.jsonl")
    team = e2cam.Team([e2cam.Agent(name, "Reader") for name in "abcde"])
    pruned = explainer.prune(team, task, "E0+N40")
    assert [len(agent.documents) for agent in pruned.agents] == [2, 2, 2]
    assert explainer.prune(pruned, task, "E0+N0") == pruned


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("dataset=synthetic labels=labels", "have no marks"),
        (f"{TASKS} labels=labels budget=A50", "A50 needs a model"),
        (f"{TASKS} labels=labels dataset.path=others.jsonl", "no marks for film-0"),
        (f"{TASKS} labels=labels pruners=causal", "cannot score the pruner causal"),
        (f"{TASKS} labels=labels +pruner.explainer._target_=a.B", "would replace one of our rows"),
        (TASKS, "Give explainer=DIR"),
    ],
)
def test_what_cannot_be_scored_against_marks_is_refused(films, words, cause):
    Path("others.jsonl").write_text(json.dumps(film_rows(2)[1]))
    films(f"label llm=simulated {TASKS} limit=1 out=labels")
    assert cause in " ".join(films(f"evaluate against=marks {words}", status=1).split())


@pytest.mark.usefixtures("data_dir")
@pytest.mark.slow
def test_the_table_learns_from_one_benchmark_and_tests_on_both(e2cam, scoring):
    command = f"reproduce table=multihop llm=simulated limit=4 table.paper_labels=1 {QUICK} out=t"
    e2cam(command)
    for dataset in ("two_wiki", "hotpotqa"):
        arms = by_pruner("t/results.csv", dataset=dataset, budget="E0+N40")
        assert arms.keys() >= {"explainer", "best_k", "similarity", "one_call", "marked"}
        assert float(arms["marked"]["accuracy"]) == 100
    labels = by_pruner("t/marks.csv", dataset="two_wiki", n="1")
    assert (
        float(labels["paper_labels"]["calls"])
        == 5 * 21 * 11
        > float(labels["fast_labels"]["calls"])
    )
    assert len(json.loads(Path("t/stages.json").read_text())["labels"]) == 2
    assert "are marked" in (table := Path("t/table.md").read_text())
    assert "simulated" not in table
    scoring.reset_mock()
    e2cam(command)  # whose records are stored, so it scores only against the marks
    cells = json.loads(Path("t/stages.json").read_text())["evaluations"]
    assert scoring.call_count == sum("explainer" in cell["arms"] for cell in cells)
