"""The table and the page with which labelling ends."""

import logging
from pathlib import Path

import pytest

import e2cam
from e2cam.labeling.label_file import read_labels
from e2cam.report.effects_page import part_effects

MARKUP = "<script>[bold]"


def speak(turn):
    """The judge needs the expert on the even questions. Every call reads 10 and writes 5 tokens."""
    is_easy = int(turn.question.split()[-1]) % 2
    knows = turn.agent == "expert" or (turn.agent == "judge" and is_easy)
    knows = knows or any("Answer: 1" in message.text for message in turn.messages)
    return e2cam.Reply(f"{MARKUP} Answer: {int(knows)}", 10, 5)


@pytest.mark.parametrize("options", [{"joint": False}, {"nodes": "removal"}], ids=["fast", "paper"])
def test_a_declared_team_gets_effects_costs_and_examples(options, tmp_path, caplog, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("e2cam.says"), "handlers", [caplog.handler])
    caplog.set_level(logging.INFO, "e2cam.says")
    agents = [e2cam.Agent(name, name, function=speak) for name in ("expert", MARKUP, "judge")]
    team = e2cam.Team(agents, [("expert", "judge"), (MARKUP, "judge")], output="judge")
    tasks = [e2cam.make_task(f"{MARKUP} {n}", 1) for n in range(12)]
    labeler = "fast" if "joint" in options else "paper"
    e2cam.label(team, tasks, out="out", labeler=labeler, options=options | {"repetitions": 2})

    parts, total = part_effects(read_labels(Path("out")))
    expert, message = parts["expert"], parts["expert → judge"]
    assert 0 < expert.effect.low < expert.effect.mean == message.effect.mean == 50
    assert (parts[MARKUP].effect.mean, parts["judge"].effect) == (0, None)
    assert (expert.tokens, message.tokens, total) == (12 * 15, 12 * 5, 12 * 45)
    assert [pair.loss for pair in expert.examples] == [1, 1, 1]
    assert "+50.0 [" in caplog.text
    assert f"{MARKUP} → judge" in caplog.text
    page = Path("out/effects.html").read_text()
    assert "+50.0 [" in page
    assert "&lt;script&gt;[bold] 0" in page
    assert "<script>" not in page
