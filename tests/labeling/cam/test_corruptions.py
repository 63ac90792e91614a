import json
from dataclasses import replace

import pytest
from builders import Scripted, with_runner
from pipelines import ONE, SMALL, cam_labeler, keys_of, stages_that_break_on

from e2cam.errors import E2camError
from e2cam.evaluation.ranking import FeatureRanking
from e2cam.labeling.cam import corruption
from e2cam.labeling.cam.analysis import Analysis
from e2cam.labeling.cam.edits import EDITS
from e2cam.labeling.cam.execution import properties_of
from e2cam.labeling.cam.meaning import compare, load_nli
from e2cam.labeling.cam.pipeline import pipeline_from_dict, pipeline_to_dict
from e2cam.labeling.cam.settings import CamOptions
from e2cam.report.choosing import Subject
from e2cam.report.explanation_page import write_explanation_page

TWO = replace(ONE, id="two", question='def one():\n    """Return bad_b here."""\n')
BARE = CamOptions(paraphrases=0, omit_features=False, hide_readings=False, baselines=False)


@pytest.fixture
def only_bad_words_are_wrong(monkeypatch):
    def judge(before, after, options):
        return "contradicts" if "bad_" in after else "reworded"

    monkeypatch.setattr(corruption, "compare", judge)


def labelled(script, donors=(), **options):
    labeler, backend = cam_labeler(SMALL, replace(BARE, **options), donors), Scripted(script)
    label = with_runner(backend, lambda runner: labeler.label(ONE, SMALL.graph, runner))
    assert len(backend.requests) <= labeler.most_calls()
    return label, backend.requests


def only_rewords_b(request):
    """And, on the second problem, writes a note b that is wrong for the first."""
    reply = json.loads(stages_that_break_on("bad_b")(request))
    is_rewrite = "b" in reply and "test data" in request.messages[0].content
    return json.dumps(reply | {"b": f"b, put as {request.seed}"} if is_rewrite else reply)


@pytest.mark.parametrize(
    ("operator", "text", "edited"),
    [
        ("comparison", "def f() -> int: Largest x >= y", ["Smallest x >= y", "Largest x <= y"]),
        ("number", "1. P0: the top 3, in utf8", ["top 4, in utf8", "top 5, in utf8"]),
        ("name", "def f(x): call f again", ["compute_f(x): call compute_f again", "get_f again"]),
        ("signature", "f(a: dict[int, int], b)", ["(limit, a: dict[int, int], b)", "int, int])"]),
        ("signature_in_words", "def f(a: int, *b):", ["f, and it takes a: int and then *b."]),
        ("drop", "Sort, e.g.by size. Keep ties.", ["Keep ties.", "by size."]),
    ],
)
def test_an_operator_changes_one_place(operator, text, edited):
    made = list(EDITS[operator](text))
    assert all(new.endswith(end) and new != text for new, end in zip(made, edited, strict=True))
    assert list(EDITS[operator]("Python")) == []


@pytest.mark.usefixtures("only_bad_words_are_wrong")
def test_a_feature_that_is_only_reworded_is_missing_and_never_harmless(tmp_path):
    label, requests = labelled(only_rewords_b)
    assert [node.responsibility for node in label.nodes] == [0, None, 0]
    assert sum("b" in keys_of(r) and "test data" in r.messages[0].content for r in requests) == 3
    assert not any("put as" in r.messages[1].content for r in requests)
    refused = {"feature": "b", "operator": "llm", "tried": 3, "accepted": 0, "share": 0}
    assert refused in FeatureRanking(SMALL, [label]).acceptance()

    write_explanation_page(tmp_path / "p.html", Subject(SMALL, label.question, label), None, (), ())
    page = (tmp_path / "p.html").read_text()
    shown = ("fine b", "b, put as", "Refused from llm: reworded", "bad_a", "llm: contradicts")
    assert all(text in page for text in shown)


def test_without_the_check_a_rewording_passes_for_harmless():
    label, _ = labelled(only_rewords_b, nli=None)
    assert [node.responsibility for node in label.nodes] == [0, 0, 0]


@pytest.mark.usefixtures("only_bad_words_are_wrong")
def test_the_next_operator_takes_over_and_may_borrow_from_another_problem():
    label, requests = labelled(only_rewords_b, [ONE, TWO], operators=("llm", "number", "borrow"))
    search = Analysis.of(label).search
    assert (search.corruptions["b"], search.causes) == ("fine b bad_b", (("b",),))
    assert [(a.feature, a.operator, a.accepted) for a in search.attempts] == [
        *(("a", "llm", True), ("b", "llm", False), ("b", "borrow", True), ("c", "llm", True))
    ]
    assert search.calls == len(requests) - 3  # all but the unperturbed run


@pytest.mark.usefixtures("only_bad_words_are_wrong")
@pytest.mark.parametrize(("again", "recurred"), [("bad_b anew", 1), ("bad_x", 0), ("bad_b", None)])
def test_a_retest_takes_a_new_corruption_and_has_a_paraphrase_beside_it(again, recurred):
    def script(request):
        if keys_of(request)[1:] == ["b"] and "test data" in request.messages[0].content:
            return json.dumps(dict.fromkeys(keys_of(request), again))
        return stages_that_break_on("bad_b")(request)

    label, requests = labelled(script, retest=True)
    (retest,) = Analysis.of(label).search.retests
    assert (retest.failed, retest.paraphrases) == (recurred, {"b": "reworded b reworded"})
    summary = FeatureRanking(SMALL, [label]).summary()
    assert (summary["retested"], summary["recurred"]) == (recurred is not None, recurred or 0)
    assert (summary["retested_paraphrased"], summary["paraphrase_broke"]) == (1, 0)
    control, *_ = (r for r in reversed(requests) if "reworded b" in r.messages[1].content)
    searching = [r for r in requests if "\nbad_b\n" in r.messages[1].content]
    assert control.seed not in {request.seed for request in searching}


@pytest.mark.usefixtures("only_bad_words_are_wrong")
def test_a_paraphrase_that_changes_the_meaning_is_no_control():
    def script(request):
        if any(word in request.messages[0].content for word in ("Reword", "other words")):
            return json.dumps(dict.fromkeys(keys_of(request), "bad_b by mistake"))
        return stages_that_break_on("bad_b")(request)

    search = Analysis.of(labelled(script, retest=True, paraphrases=3)[0]).search
    assert search.paraphrased == ()
    assert [(r.paraphrases, r.paraphrase_failed) for r in search.retests] == [({}, None)]


def test_a_fields_pattern_reaches_the_schema_and_a_broken_one_is_refused():
    data = pipeline_to_dict(SMALL)
    assert "pattern" not in str(data)  # which would change the digests of stored labels
    data["stages"][0]["fields"][0]["pattern"] = "^def .*:$"
    fields = pipeline_from_dict(pipeline_to_dict(pipeline_from_dict(data))).stages[0].fields
    assert properties_of(fields, 50)["a"] == {"type": "string", "pattern": "^def .*:$"}
    data["stages"][0]["fields"][0]["pattern"] = "def ("
    with pytest.raises(E2camError, match="pattern"):
        pipeline_from_dict(data)


@pytest.mark.slow
def test_the_real_check_tells_a_wrong_note_from_a_reworded_one():
    before = "Return the largest number in the list. Ignore negative numbers."
    for after, verdict in [
        ("Return the smallest number in the list. Ignore negative numbers.", "contradicts"),
        ("Give back the list's biggest number. Ignore negative numbers.", "reworded"),
        ("Return the largest number in the list.", "says_less"),
        ("Ignore negative numbers. Return the largest number in the list.", "reworded"),
        ("Return the largest number. " * 20, "other_form"),
    ]:
        assert compare(before, after, CamOptions()) == verdict
    assert compare("At least 4 letters.", "Exactly 5 letters.", CamOptions()) == "other_number"
    signatures = ("def f(a, b):", "def g(a):", "def f(b: int):", "A function of one argument.")
    verdicts = [compare("def f(a):", after, CamOptions()) for after in signatures]
    assert verdicts == ["other_signature", "other_signature", "reworded", "other_form"]
    with pytest.raises(E2camError, match="no NLI model"):
        load_nli(CamOptions().encoder)
