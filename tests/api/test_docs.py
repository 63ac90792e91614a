import re

import pytest
from manual import DOCS, RELEASED, interpreter, programs, write_files

import e2cam

NAMES = "your-team.md", "python.md", "frameworks.md"
PAGES = "".join((DOCS / name).read_text() for name in NAMES)


@pytest.mark.slow
def test_the_pages_run_as_they_stand_and_as_they_were_released(monkeypatch, capsys):
    with interpreter(monkeypatch) as run:
        write_files(PAGES)
        *_, names = map(run, programs(PAGES))
        check_results(names)
        assert capsys.readouterr().out.count("<decider says> Answer:") == 2

        write_files(released := "".join(RELEASED[name] for name in NAMES))
        for program in programs(released):
            if program not in programs(PAGES):
                run(program)
        check_results(names)


def check_results(names):
    team, pruned = names["team"], e2cam.read_team("pruned.json")
    assert (len(team.agents), len(pruned.agents)) == (4, 3)
    assert set(pruned.edges) < set(team.edges)
    assert (names["summary"].labelled, names["results"]["explainer"].n) == (6, 2)
    assert (names["summary"].accuracy, names["summary"].no_signal) == (100, 0)
    assert names["results"]["explainer"].accuracy == 100
    assert names["results"]["explainer"].tokens_saved > 0
    assert "planner" in pruned.agent_ids
    assert names["with_tool"].agents[0].function.call is names["calculator"]


def test_every_public_name_is_documented():
    for name in e2cam.__all__:
        assert name == "__version__" or re.search(rf"[`.=]{name}\b", PAGES), name


def test_no_example_trains_into_the_folder_of_the_example_explainer():
    """The README's first step fills it, and training then refuses other labels there."""
    root = DOCS.parent
    for pattern in ("README.md", "docs/*.md", "conf/*.yaml", "src/e2cam/experiments/*.py"):
        for path in root.glob(pattern):
            assert not re.search(r'out="?runs/explainer(?![\w-])', path.read_text()), path
