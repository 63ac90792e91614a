from pathlib import Path

import pytest
from outputs import calls

from e2cam.labeling.label_file import read_labels

LABEL = "label llm=simulated dataset=synthetic limit=2 topology.agents=3"


@pytest.mark.parametrize("words", ["labeler.repetitions=2", "labeler={repetitions:2}"])
def test_the_default_is_fast(e2cam, words):
    e2cam(f"{LABEL} {words} out=made")
    conditions = read_labels(Path("made"))[0].conditions
    assert (conditions.labeler, conditions.repetitions) == ("fast", 2)


def test_fast_never_joins_the_papers_labels(e2cam):
    e2cam(f"{LABEL} labeler=paper out=made")
    assert "labeler=paper (now fast)" in e2cam(f"{LABEL} out=made", status=1)


def test_a_dry_run_bounds_what_fast_sends(e2cam):
    most = calls(e2cam(LABEL, "dry_run=true"))
    assert 0 < calls(e2cam(LABEL)) <= most == 2 * 5 * 15


def test_max_calls_covers_the_fit_of_a_designer(e2cam):
    command = f"{LABEL} topology=g_designer topology.samples=2"
    assert "leaves none of max_calls=5" in e2cam(command, "max_calls=5", status=1)
    assert not Path("runs/calls/designers").exists()
    fit = calls(e2cam(command.replace("label", "design"), "dry_run=true"))
    assert 0 < calls(e2cam(command, f"max_calls={fit + 40}")) <= fit + 40
