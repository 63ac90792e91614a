"""The examples in the last release's manual still work, apart from the steps in the changelog.

The tests of today's manual run its programs, its tutorial and its own explainer.
"""

from functools import wraps
from pathlib import Path

import pytest
from manual import BLOCK, RELEASED, commands
from outputs import rows

import e2cam
from e2cam.cli.main import main
from e2cam.workflows.command import workflow_of

SHOWN = [c for page in RELEASED.values() for c in commands(page, ("sh", "console", "text"))]
TINY = {  # in place of what needs a GPU, a download or a cluster
    "dataset=gsm8k": "dataset=synthetic",
    "dataset=humaneval": "dataset=synthetic_code",
    "task_id=gsm8k/3": "task_id=synthetic-calibration-3",
    "shards=8": "shards=2",
    "shard=range(8)": "shard=range(2)",
    "hydra/launcher=ray": "hydra/launcher=basic",
}
BRIEF = {
    "train": "trainer.max_epochs=2 wandb.mode=disabled",
    "label": "llm=simulated limit=6 labeler.repetitions=1",
    "design": "llm=simulated limit=2",
    "calibrate": "llm=simulated limit=2",
    "evaluate": "llm=simulated dataset=synthetic limit=2 repeats=1 wandb.mode=disabled",
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def block(page, language):
    return next(text for kind, _, text in BLOCK.findall(RELEASED[page]) if kind == language)


@pytest.mark.slow
@pytest.mark.parametrize("words", SHOWN, ids=lambda words: " ".join(words)[:50])
def test_every_command_reaches_its_workflow_as_written(words, monkeypatch):
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/linear.yaml").write_text(block("explainer.md", "yaml"))
    workflow, received = workflow_of(words[0]), []
    spy = wraps(workflow.run)(lambda settings: e2cam.Result(received.append(settings)))
    monkeypatch.setattr(workflow, "run", spy)
    main([word for word in words if word != "hydra/launcher=ray"])
    assert received


def run_small(page):
    for command, *words in commands(RELEASED[page]):
        given = [TINY.get(word, word) for word in words]
        keys = {word.partition("=")[0] for word in given}
        brief = [w for w in BRIEF.get(command, "").split() if w.partition("=")[0] not in keys]
        if command != "reproduce":  # each table has a test of its own
            main([command, *brief, *given])


@pytest.mark.slow
def test_its_guides_run_in_simulation():
    Path("team.json").write_text('{"nodes": [{"id": "a", "role": "Critic"}], "edges": []}')
    for page in ("README", "adaptive", "calibration", "cam", "designers", "evaluating", "scaling"):
        run_small(f"{page}.md")
    assert e2cam.read_team("why/pruned.json").agent_ids == ("a",)
    assert len(Path("runs/sharded/labels.jsonl").read_text().splitlines()) == 6
    assert Path("DIR/designer.json").exists()
    results = (rows(path) for path in Path("runs/evaluate").glob("*/results.csv"))
    budgets = {row["budget"] for own in results for row in own if row["pruner"] == "explainer"}
    assert budgets == {"E25+N20", "A50", "A50+S3", "E0+N0", "E0+N33"}


def test_its_files_are_read():
    Path("team.yaml").write_text(block("teams.md", "yaml"))
    Path("pipeline.yaml").write_text(block("cam.md", "yaml"))
    Path("tasks.jsonl").write_text(block("tasks.md", "json"))
    assert e2cam.read_team("team.yaml").agent_ids == ("solver", "sceptic")
    assert [task.kind for task in e2cam.read_tasks("tasks.jsonl")] == ["number", "choice", "code"]
    words = "labeler=cam pipeline=file pipeline.path=pipeline.yaml dataset=synthetic_code limit=1"
    assert e2cam.run("label", *words.split(), llm="simulated", dry_run=True).calls > 0


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("bench name=recovery", "'throughput' or 'explainer_speed'"),
        ("label labeler.nodes=removal", "belongs to labeler=paper"),
        ("train module.fallback=false", "module.fallback"),
    ],
)
def test_what_the_changelog_retires_is_refused_with_its_fix(line, fix):
    with pytest.raises(e2cam.E2camError, match=fix):
        e2cam.run(*line.split())
