"""Evaluating, calibrating and serving a program's explainer."""

import asyncio

import pytest
from loopback import MODEL, LoopbackServer
from programs import POET, REPORTER, SOLVER, Model, question
from proxying import ONCE, QUICK, ask, program, tasks, trio

import e2cam
from e2cam.workflows.serve import ServeSettings, serve

pytestmark = pytest.mark.slow


def test_a_program_is_evaluated_calibrated_and_served_with_auto():
    model, own = Model(), program(trio, survey=2)
    with LoopbackServer(model) as server:
        llm = e2cam.Server(server.url, MODEL)
        e2cam.label(own, tasks(6), llm, out="labels", options=ONCE)
        explainer = e2cam.train("labels", out="explainer", **QUICK)

        test = tasks(2, first=50)
        arms = e2cam.evaluate(explainer, own, test, llm, budget="E0+N33", out="test", repeats=1)
        assert {*arms} == {"none", "explainer", "random", "role_averages"}
        model.counted.clear()
        for task in test:
            trio(task.question, server.url)
        assert (arms["none"].tokens, arms["explainer"].accuracy) == (model.tokens / 2, 100)

        promise = {"max_drop": 50, "confidence": 0.5, "budgets": ["E0+N33", "E100+N0"]}
        assert e2cam.calibrate(explainer, own, tasks(40, 60), llm, out="c", **promise) == "E0+N33"

        async def use(url, _):
            model.counted.clear()
            for task in test:
                assert (
                    await asyncio.to_thread(trio, task.question, f"{url}/v1")
                    == f"Answer: {task.answer}"
                )

        serve(
            ServeSettings(explainer="explainer", trust_code=True, llm=llm, budget="auto", port=0),
            use,
        )
        assert model.tokens / 2 == arms["explainer"].tokens
        with pytest.raises(e2cam.E2camError, match="alone can run it"):
            explainer.run(explainer._trained.program, question(1), llm, budget="E0+N33")


def test_an_adaptive_budget_judges_each_call_of_a_loop():
    def looping(question, url):
        """The solver speaks three times, and reads the poet from its second turn."""
        said = [ask(url, SOLVER, question)]
        for _ in range(2):
            said.append(ask(url, POET, question, *said))
            said.append(ask(url, SOLVER, question, *said))
        return ask(url, REPORTER, question, *said)

    model, own, test = Model(), program(looping, survey=2), tasks(10, first=50)
    with LoopbackServer(model) as server:
        llm = e2cam.Server(server.url, MODEL)
        e2cam.label(own, tasks(6), llm, out="labels", options=ONCE)
        adaptive = QUICK | {"model": "adaptive"}
        explainer = e2cam.train("labels", out="explainer", **adaptive)
        for gauged in ("in training", "live"):
            if gauged == "live":
                e2cam.calibrate(explainer, own, tasks(20, 60), llm, out="c", max_drop=None)
            arms = e2cam.evaluate(explainer, own, test, llm, budget="A60", out=gauged, repeats=1)
            assert arms["explainer"].accuracy == 100
            assert arms["explainer"].tokens_saved > 50

        async def use(url, _):
            model.counted.clear()
            for task in test:
                answer = await asyncio.to_thread(looping, task.question, f"{url}/v1")
                assert answer == f"Answer: {task.answer}"

        own = {"explainer": "explainer", "trust_code": True, "port": 0}
        serve(ServeSettings(llm=llm, budget="A60", **own), use)
        assert model.tokens / 10 == arms["explainer"].tokens
