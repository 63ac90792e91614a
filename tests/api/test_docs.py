import re
from pathlib import Path

from loopback import LoopbackServer
from talk import NO_TRACING, speaker

import e2cam

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def respond(body):
    """The planner knows the answers in the task file, and the others repeat what it knew."""
    prompt, rows = body["messages"][1]["content"], Path("tasks.csv").read_text().splitlines()
    known = dict(row.rsplit(",", 1) for row in rows[1:])
    right = next((f"Answer: {a}." for question, a in known.items() if question in prompt), "")
    knows = right and (speaker(body) == "planner" or right in prompt)
    return f"<{speaker(body)} says> {right if knows else 'Answer: 0.'}"


def test_the_pages_run_as_they_stand(monkeypatch, capsys):
    names = {}
    with LoopbackServer(respond) as server:
        for name, value in (
            {"LLM_URL": server.url, "LLM_MODEL": server.model} | NO_TRACING
        ).items():
            monkeypatch.setenv(name, value)
        for page in ("your-team.md", "python.md", "frameworks.md"):
            for language, title, text in BLOCK.findall((DOCS / page).read_text()):
                if title:
                    Path(title).write_text(text)
                elif language == "python":
                    exec(compile(text, page, "exec"), names)

    team, pruned = names["team"], e2cam.read_team("pruned.json")
    assert (len(team.agents), len(pruned.agents)) == (4, 3)
    assert set(pruned.edges) < set(team.edges)
    assert (names["summary"].labelled, names["results"]["explainer"].n) == (6, 2)
    assert (names["summary"].accuracy, names["summary"].no_signal) == (100, 0)
    assert names["results"]["explainer"].accuracy == 100
    assert names["results"]["explainer"].tokens_saved > 0
    assert "planner" in pruned.agent_ids
    assert names["with_tool"].agents[0].function.call is names["calculator"]
    assert capsys.readouterr().out.count("<decider says> Answer:") == 2


def test_every_public_name_is_documented():
    pages = "".join((DOCS / page).read_text() for page in ("python.md", "frameworks.md"))
    for name in e2cam.__all__:
        assert name == "__version__" or re.search(rf"[`.=]{name}\b", pages), name


def test_no_example_trains_into_the_folder_of_the_example_explainer():
    """The README's first step fills it, and training then refuses other labels there."""
    root = DOCS.parent
    for pattern in ("README.md", "docs/*.md", "conf/*.yaml", "src/e2cam/experiments/*.py"):
        for path in root.glob(pattern):
            assert not re.search(r'out="?runs/explainer(?![\w-])', path.read_text()), path
