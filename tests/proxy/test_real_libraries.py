"""Programs on the real libraries, as they stand, from labelling to serving."""

import io
import json
import runpy
from pathlib import Path

import pytest
from loopback import MODEL, LoopbackServer, error
from programs import EXAMPLE, PROGRAMS, Model, question
from proxying import ONCE, PRICE, QUICK, in_loop, program, serving, tasks, team_of

import e2cam
from e2cam.labeling.label_file import read_labels
from e2cam.proxy.program import run_function
from e2cam.report.effects_page import part_effects
from e2cam.workflows.serve import ServeSettings, serve

pytestmark = pytest.mark.slow
each_program = pytest.mark.parametrize("function", PROGRAMS.values(), ids=PROGRAMS)


@each_program
def test_the_useless_agent_is_found_and_serving_saves_a_third(function):
    model = Model()
    with LoopbackServer(model) as server:
        llm = e2cam.Server(server.url, MODEL, price=PRICE)
        summary = e2cam.label(
            program(function, survey=2), tasks(5), llm, out="labels", options=ONCE
        )
        assert (summary.labelled, summary.accuracy) == (5, 100)
        spent = json.loads(Path("labels/summary.json").read_text())["spent"]
        assert spent["prompt_tokens"] + spent["completion_tokens"] == model.tokens
        parts, _ = part_effects(read_labels(Path("labels")))
        lost = {name: part.effect and part.effect.mean for name, part in parts.items()}
        assert (lost["poet"], lost["poet → reporter"], lost["solver → reporter"]) == (0, 0, 100)
        assert lost["reporter"] is None

        e2cam.train("labels", out="explainer", **QUICK)
        tokens = []

        async def compare(proxy, service):
            for url in (server.url, f"{proxy}/v1"):
                model.counted.clear()
                for n in (31, 32):
                    assert await run_function(function, question(n), url) == f"Answer: {7 * n}"
                tokens.append(model.tokens)
            counted = (model.counted[kind] for kind in ("input", "output", "cached"))
            assert service.totals["money"] == pytest.approx(PRICE.of(*counted))
            assert (service.totals["skipped_calls"], service.totals["unjudged_requests"]) == (2, 0)

        own = {"explainer": "explainer", "trust_code": True, "port": 0}
        serve(ServeSettings(llm=llm, budget="E0+N25", **own), compare)
        assert tokens[1] <= tokens[0] * 2 / 3


@each_program
@in_loop
async def test_with_nothing_pruned_the_model_sees_the_same_calls(function):
    model, busy = Model(), []

    def respond(body):
        return error(429, retry_after=0.001) if busy and busy.pop() else model(body)

    with LoopbackServer(respond) as server:
        team, seen = await team_of(function, server, 1), []
        async with serving(team, server.url) as (proxy, service):
            for url in (server.url, proxy):
                server.requests.clear()
                model.counted.clear()
                assert await run_function(function, question(3), url) == "Answer: 21"
                seen.append(sorted(map(json.dumps, server.requests)))
            busy.append(True)  # each library's own client tries again
            assert await run_function(function, question(4), proxy) == "Answer: 28"
    assert seen[0] == seen[1]
    assert service.totals["requests"] == 1 + service.totals["calls"] == 1 + model.counted["calls"]
    for kind in ("input", "output", "cached"):
        assert service.totals[f"{kind}_tokens"] == model.counted[kind]


def test_the_example_runs_as_a_command(monkeypatch, capsys):
    with LoopbackServer(Model()) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setattr("sys.stdin", io.StringIO(question(2)))
        runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert capsys.readouterr().out == "Answer: 14\n"
