"""What release 0.1 documented still works: its programs, commands, keys and folders."""

import shlex
from pathlib import Path

import pytest
from manual import run_programs
from talk import EXPLAINER

import e2cam
from e2cam.api.commands import workflow_of
from e2cam.cli.main import main

RELEASE = Path(__file__).parent / "samples" / "release-0.1"
COMMANDS = (RELEASE / "commands.txt").read_text().splitlines()  # its docs', then every key
RETIRED = [line for line in COMMANDS if line.startswith("bench ")]  # as the changelog says


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_its_programs_run_unchanged(monkeypatch):
    names = run_programs((RELEASE / "programs.txt").read_text(), monkeypatch)
    assert (names["summary"].labelled, names["results"]["explainer"].accuracy) == (6, 100)
    assert "planner" in e2cam.read_team("pruned.json").agent_ids


@pytest.mark.parametrize(
    "line", [c for c in COMMANDS if c not in RETIRED], ids=lambda line: line[:50]
)
def test_its_commands_and_keys_reach_their_workflow(line, monkeypatch):
    words, received = shlex.split(line), []
    monkeypatch.setattr(workflow_of(words[0]), "run", lambda s: e2cam.Result(received.append(s)))
    main(words)
    assert received


def test_a_retired_study_is_refused_with_the_names_of_those_that_stay():
    with pytest.raises(e2cam.E2camError, match="'throughput', 'explainer_speed' or 'serving'"):
        e2cam.run("bench", name="recovery")


def test_a_job_with_no_out_gets_the_folder_that_it_got():
    Path("explainer").symlink_to(EXPLAINER)
    Path("t.csv").write_text("question,answer\nWhat is 1 + 1?,2\n")
    job = "llm=simulated topology=chain dataset=file dataset.path=t.csv"
    main(f"label {job}".split())
    main(f"evaluate {job} explainer=explainer wandb.mode=disabled".split())
    main(["explain", "explainer=explainer", "topology=chain", "question=Why"])
    assert {str(folder) for folder in Path("runs").glob("*/*-*")} == {
        "runs/label/t-chain-7cce76fe",
        "runs/evaluate/t-chain-E25+N20-9c10b852",
        "runs/explain/team-e0f99181",
    }
