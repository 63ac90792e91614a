"""What release 0.1 documented still works: its programs, commands, keys and folders."""

import shlex
from functools import wraps
from pathlib import Path

import pytest
from manual import run_programs

import e2cam
from e2cam.cli.main import main
from e2cam.workflows.config import workflow_of

RELEASE = Path(__file__).parent / "samples" / "release-0.1"
COMMANDS = (RELEASE / "commands.txt").read_text().splitlines()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_its_programs_run_unchanged(monkeypatch):
    names = run_programs((RELEASE / "programs.txt").read_text(), monkeypatch)
    assert (names["summary"].labelled, names["results"]["explainer"].accuracy) == (6, 100)
    assert "planner" in e2cam.read_team("pruned.json").agent_ids


@pytest.mark.parametrize("line", COMMANDS, ids=lambda line: line[:50])
def test_its_commands_and_keys_reach_their_workflow(line, monkeypatch):
    words, received = shlex.split(line), []
    workflow = workflow_of(words[0])
    spy = wraps(workflow.run)(lambda settings: e2cam.Result(received.append(settings)))
    monkeypatch.setattr(workflow, "run", spy)
    main(words)
    assert received


def test_a_retired_study_is_refused_with_the_names_of_those_that_stay():
    with pytest.raises(e2cam.E2camError, match="'throughput', 'explainer_speed' or 'serving'"):
        e2cam.run("bench", name="recovery")
