import random

import pytest
from builders import SUM, Scripted, role_of, team_of, with_runner

from e2cam.explainer.hindsight import Hindsight
from e2cam.explainer.options import UtilityChanges
from e2cam.explainer.selection import usable_labels
from e2cam.labeling.e2.fast import FastOptions
from e2cam.labeling.e2.paper import PaperOptions
from e2cam.llm.calls import Sampling

TEAM = team_of("abc", "ab bc")


def noisy(request):
    return f"Answer: {random.Random(str(request)).choice([4, 4, 5])}"


def needs_a(request):
    cue = "from a" if role_of(request) == "b" else "Answer: 4"
    return "Answer: 4" if cue in request.messages[1].content else "Answer: 5"


def label(options, script=None, max_calls=None):
    labeler = options.labeler("sums", "scripted", Sampling(), 0)
    if max_calls:
        labeler, _ = labeler.within([(SUM, TEAM)], max_calls)
    return with_runner(Scripted(script), lambda runner: labeler.label(SUM, TEAM, runner))


@pytest.mark.parametrize("options", [FastOptions(), PaperOptions(nodes="removal")])
@pytest.mark.parametrize("changes", [{}, {"agent_weight": 0}, {"alpha": 1}])
@pytest.mark.parametrize(("script", "is_flat"), [(None, True), (needs_a, False)])
def test_labels_with_no_signal_are_known_under_any_rule(options, changes, script, is_flat):
    (usable,) = usable_labels([[label(options, script)]], UtilityChanges(**changes))
    assert Hindsight(usable).has_signal != is_flat


def test_signed_utilities_of_agents_that_were_never_removed_get_a_warning(warnings):
    usable_labels([[label(PaperOptions(), noisy)]], UtilityChanges(agent_weight=0))
    assert ["1 label(s) did not remove agents" in text for text in warnings()] == [True]


def test_of_two_labels_of_one_graph_the_better_measured_holds_in_either_order():
    full, brief = label(FastOptions(), noisy), label(FastOptions(), noisy, max_calls=14)
    outdated = full.model_copy(update={"grader": 0})
    assert full != brief
    for better, worse in ((full, brief), (brief, outdated)):
        for labels in ([better, worse], [worse, better]):
            assert list(usable_labels([labels])) == [better]
