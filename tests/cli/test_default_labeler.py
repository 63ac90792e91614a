from pathlib import Path

import pytest
from outputs import calls

from e2cam.labeling.label_file import read_labels

LABEL = "label llm=simulated dataset=synthetic limit=2 topology.agents=3"


@pytest.mark.parametrize(
    ("words", "labeler"),
    [
        ("", "fast"),
        ("labeler.repetitions=2", "fast"),
        ("labeler={repetitions:2}", "fast"),
        ("labeler.paired=false", "paper"),
        ("labeler={repetitions:2,paired:true}", "paper"),
        ("labeler.name=paper", "paper"),
    ],
)
def test_only_a_key_of_the_papers_labeler_selects_it(e2cam, words, labeler):
    e2cam(f"{LABEL} {words} out=made")
    assert read_labels(Path("made"))[0].conditions.labeler == labeler


@pytest.mark.parametrize("words", ["", "out=made labeler.repetitions=2"])
def test_a_command_that_made_the_papers_labels_resumes_them(e2cam, words):
    e2cam(f"{LABEL} labeler=paper {words}")
    output = e2cam(f"{LABEL} {words}")
    assert ("0 of 2 graphs" in output, calls(output)) == (True, 0)


def test_looking_for_the_papers_labels_repeats_no_warning(e2cam):
    assert e2cam(LABEL, "llm.sampling.temperature=0", "dry_run=true").count("Warning") == 1


def test_fast_when_named_never_joins_the_papers_labels(e2cam):
    e2cam(f"{LABEL} labeler=paper out=made")
    assert "labeler=paper (now fast)" in e2cam(f"{LABEL} labeler=fast out=made", status=1)


def test_a_dry_run_bounds_what_fast_sends(e2cam):
    most = calls(e2cam(LABEL, "dry_run=true"))
    assert 0 < calls(e2cam(LABEL)) <= most == 2 * 5 * 15


def test_max_calls_covers_the_fit_of_a_designer(e2cam):
    command = f"{LABEL} topology=g_designer topology.samples=2"
    assert "leaves none of max_calls=5" in e2cam(command, "max_calls=5", status=1)
    assert not Path("runs/calls/designers").exists()
    fit = calls(e2cam(command.replace("label", "design"), "dry_run=true"))
    assert 0 < calls(e2cam(command, f"max_calls={fit + 40}")) <= fit + 40
