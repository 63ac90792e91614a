"""The commands of the manual run as they stand, and its links lead somewhere."""

import re
import sys
from pathlib import Path

import pytest
from manual import DOCS, RELEASED, commands, files, write_files
from outputs import rows

from e2cam.cli.main import main

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """In this process, since each new one would import torch again."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(name):
        """Today's page, and then whatever the last release's did otherwise."""
        page, released = (DOCS / name).read_text(), RELEASED[name]
        write_files(page)
        for words in commands(page):
            main(words)
        if files(released).items() <= files(page).items():
            others = [words for words in commands(released) if words not in commands(page)]
        else:
            others = commands(released)
            for title in files(released):
                sys.modules.pop(Path(title).stem, None)
        write_files(released)
        for words in others:
            main(words)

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
        ("role_averages", "1"),
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], anchor
