import asyncio
import re
from pathlib import Path

import pytest
from loopback import LoopbackServer
from offline_wandb import offline_runs
from outputs import rows

import e2cam as api
from e2cam.labeling.label_file import read_labels

WORLD = "llm=simulated dataset=synthetic topology=complete topology.agents=4 topology.rounds=2"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adaptive")
    words = *WORLD.split(), "labeler.repetitions=1", "labeler.joint=false"
    api.run("label", *words, limit=12, cache_dir=folder / "calls", out=folder / "labels")
    small = {"trainer": {"max_epochs": 2}, "data": {"cache_dir": None}}
    api.train(
        folder / "labels",
        out=folder / "explainer",
        model="adaptive",
        **small,
    )
    return folder


def test_a_sweep_of_budgets_draws_its_curve_and_names_its_folders(e2cam, made):
    e2cam(f"evaluate -m budget=A30,A70 {WORLD} limit=4 repeats=1 out=s explainer={made}/explainer")
    assert {folder.name for folder in Path("s").glob("budget*")} == {"budget-A30", "budget-A70"}
    own = [row for row in rows(Path("s/curve.csv")) if row["pruner"] == "explainer"]
    assert float(own[0]["tokens_saved"]) < float(own[1]["tokens_saved"])
    assert any("curve._type" in run.metrics for run in offline_runs("s"))


def test_calibration_picks_an_adaptive_budget(e2cam, made):
    words = f"calibrate {WORLD} limit=40 max_drop=90 budgets=[A40,A60] explainer={made}/explainer"
    assert re.search(r"budget=auto now means A[46]0", e2cam(words, "thresholds=0"))


def test_the_page_shows_the_steps_from_a_label_or_from_a_model(e2cam, made):
    explain = f"explain explainer={made}/explainer labels={made}/labels budget=A50"
    asked = re.search(r"A50 asks (.*), and stops", e2cam(explain, "out=page"))[1].split(", ")
    steps = Path("page/explanation.html").read_text().partition('id="steps"')[2]
    assert steps.partition("</section>")[0].count("<tr>") == 1 + len(asked)
    assert "Add a model" in e2cam(explain, "question=New?", status=1)
    with LoopbackServer(lambda body: "Answer: <b>") as server:
        model = f"llm=server llm.base_url={server.url} llm.model={server.model}"
        output = e2cam(f"{explain} {model} question=New? out=live")
    assert len(re.search(r"asks (.*), and stops", output)[1].split(", ")) == len(server.requests)
    assert "Answer: &lt;b&gt;" in Path("live/explanation.html").read_text()


def test_requests_are_served_side_by_side_at_the_cost_that_the_server_counts(e2cam, made):
    explainer = api.load_explainer(made / "explainer")
    team = read_labels(made / "labels")[0].read_team()

    async def serve(llm):
        runs = (
            explainer.run_async(team, f"What is {n}?", llm, budget="A85", max_steps=2)
            for n in range(3)
        )
        return await asyncio.gather(*runs)

    with LoopbackServer(lambda body: "Answer: 4") as server:
        answers = asyncio.run(serve(api.Server(server.url, server.model, price=api.Price(2, 2))))
    counted = sum(len(m["content"].split()) for body in server.requests for m in body["messages"])
    tokens = sum(answer.tokens for answer in answers)
    assert tokens == counted + 2 * len(server.requests)
    assert sum(answer.money for answer in answers) == pytest.approx(2 * tokens / 1e6)
    assert sum(len(answer.steps) for answer in answers) == len(server.requests) < 3 * team.calls
    assert {(a.answer, a.steps[-1].number <= 2) for a in answers} == {("4", True)}
    assert not list(Path().iterdir())
