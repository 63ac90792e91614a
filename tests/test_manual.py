"""The commands of the manual run as they stand, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from manual import BLOCK, DOCS, write_files
from outputs import rows

from e2cam.cli.main import main

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """In this process, since each new one would import torch again."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(name):
        page, variables = (DOCS / name).read_text(), {}
        write_files(page)
        script = "".join(text for language, _, text in BLOCK.findall(page) if language == "sh")
        for line in script.splitlines():
            if found := re.fullmatch(r'(\w+)="(.*)"', line):
                variables[found[1]] = found[2]
                continue
            line = re.sub(r"\$(\w+)", lambda name: variables[name[1]], line)
            main(shlex.split(re.sub(r"python (\w+)\.py", r"e2cam \1", line))[1:])

    return run


@pytest.mark.slow
@pytest.mark.usefixtures("data_dir")
def test_the_tutorial(follow, capsys):
    follow("tutorial.md")
    scores = rows(Path("runs/explainer/scores.csv"))
    edges = {r["pruner"]: r for r in scores if (r["by"], r["part"]) == ("all", "edge")}
    assert float(edges["explainer"]["auc"]) > float(edges["role_averages"]["auc"])
    assert " in place of " in capsys.readouterr().out  # the question decides what is kept
    static = {row["pruner"]: row for row in rows(Path("runs/tutorial/static/results.csv"))}
    assert (static["explainer"]["n"], float(static["explainer"]["agents_kept"])) == ("100", 3)
    curve = rows(Path("runs/tutorial/adaptive/curve.csv"))
    saved = [float(row["tokens_saved"]) for row in curve if row["pruner"] == "explainer"]
    assert 30 < saved[0] < saved[1]


@pytest.mark.slow
def test_writing_ones_own_explainer(follow):
    follow("explainer.md")
    compared = rows(Path("runs/mine/comparison.csv"))
    assert [(row["setting"], row["runs"]) for row in compared] == [
        ("model=linear", "2"),
        ("model=mlp", "2"),
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], anchor
