import asyncio
import json
from dataclasses import replace

import pytest
from builders import Scripted, with_runner
from pipelines import (
    METAGPT,
    ONE,
    RIGHT,
    SMALL,
    WRONG,
    cam_labeler,
    declared,
    keys_of,
    stages_that_break_on,
)

from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule
from e2cam.labeling.cam.analysis import Analysis
from e2cam.labeling.cam.applications import prune_pipeline, repair, run_checked
from e2cam.labeling.cam.execution import JsonClient, run_pipeline
from e2cam.labeling.cam.pipeline import pipeline_from_dict
from e2cam.labeling.cam.settings import CamOptions
from e2cam.llm.backend import CallFailedError
from e2cam.pruners.static import random_scores
from e2cam.tasks.grading.grader import Grader

DOCUMENTS = {"a": "fine a", "b": "fine b", "c": "fine c"}


def requests_of(script, job):
    backend = Scripted(script)
    return with_runner(backend, lambda runner: job(JsonClient(runner, ONE, ()))), backend.requests


def is_right(run):
    return asyncio.run(Grader().grade(ONE, run.answer)).correct


def labelled(script, **options):
    labeler = cam_labeler(SMALL, CamOptions(**options).simulated)
    backend = Scripted(script)
    label = with_runner(backend, lambda runner: labeler.label(ONE, SMALL.graph, runner))
    assert len(backend.requests) <= labeler.most_calls()
    return label


@pytest.mark.parametrize(
    ("replaced", "called"),
    [("c", ["code"]), ("b", ["c", "code"]), ("bc", ["code"]), ("", ["code"])],
)
def test_pinned_and_replaced_stages_cost_no_call(replaced, called):
    values = {name: f"bad_{name}" for name in replaced}
    (_, documents), requests = requests_of(
        stages_that_break_on(), lambda client: run_pipeline(SMALL, client, values, DOCUMENTS)
    )
    assert [key for request in requests for key in keys_of(request)] == called
    assert documents.items() >= values.items()
    assert all(value in requests[-1].messages[1].content for value in values.values())


def test_an_omitted_feature_leaves_the_schema_and_every_prompt():
    _, requests = requests_of(stages_that_break_on(), lambda a: run_pipeline(SMALL.without("b"), a))
    assert list(map(keys_of, requests)) == [["a"], ["c"], ["code"]]
    assert not any(" b" in request.messages[1].content.replace(" be", "") for request in requests)


def test_a_review_loop_collapses_to_its_final_value():
    def script(request):
        prompt = request.messages[1].content
        if "approved" in keys_of(request):
            return json.dumps({"feedback": "Off by one.", "approved": RIGHT in prompt})
        if keys_of(request) == ["code"]:
            return json.dumps({"code": RIGHT if "Off by one." in prompt else WRONG})
        return stages_that_break_on()(request)

    looped = pipeline_from_dict(declared(review={"role": "r", "prompt": "p", "rounds": 5}))
    (run, documents), requests = requests_of(script, lambda a: run_pipeline(looped, a))
    assert (is_right(run), documents["code"], len(requests)) == (True, RIGHT, 2 + 4)
    assert run.tokens == 15 * len(requests)


@pytest.mark.parametrize("method", ["group", "paper", "exhaustive"])
def test_a_label_holds_the_causes_and_what_omission_does(method):
    label = labelled(stages_that_break_on("bad_a", "bad_b"), search=method)
    search = Analysis.of(label).search
    assert (label.intervention, search.causes, search.finished) == ("omit", (("a", "b"),), True)
    assert [(node.responsibility, node.effect) for node in label.nodes] == [
        (0.25, 0),
        (0.25, 0),
        (0, 0),
    ]
    assert search.paraphrased == (False, False, False)
    assert [edge.edge for edge in label.edges] == list(SMALL.readings)
    reads = {call.agent: [stage for stage, _ in call.read] for call in label.runs[0].calls}
    assert reads == {"first": [], "second": ["first"], "coder": ["first", "second"]}


def test_a_reading_that_the_coder_needs_has_an_effect():
    def needs_b(request):
        if keys_of(request) == ["code"] and "## b" not in request.messages[1].content:
            return json.dumps({"code": WRONG})
        return stages_that_break_on()(request)

    label = labelled(needs_b)
    assert {node.id for node in label.nodes if node.effect} == {"b"}
    assert {str(edge.edge) for edge in label.edges if edge.effect} == {"b -> coder"}


def test_what_was_not_measured_is_masked():
    def will_not_corrupt_a(request):
        reply = json.loads(stages_that_break_on("bad_b")(request))
        is_rewrite = "a" in reply and "test data" in request.messages[0].content
        return json.dumps(reply | {"a": "Fine  A."} if is_rewrite else reply)

    label = labelled(will_not_corrupt_a, omit_features=False)
    assert [node.responsibility for node in label.nodes] == [None, 1, 0]
    assert {(node.effect, node.utility) for node in label.nodes} == {(None, None)}


def test_a_search_that_ran_out_clears_only_what_passed():
    label = labelled(stages_that_break_on("bad_c"), search="paper", max_executions=2)
    assert [node.responsibility for node in label.nodes] == [0, 0, None]


def test_no_search_reports_a_cause_above_the_size_limit():
    label = labelled(stages_that_break_on("bad_a", "bad_b"), max_size=1)
    assert Analysis.of(label).search.causes == ()


@pytest.mark.parametrize("opening", ["", "Here it is:\n", "# one.py\n"])
def test_a_fence_inside_the_code_field_is_no_failure(opening):
    def script(request):
        fenced = json.dumps({"code": f"{opening}```python\n{RIGHT}\n```"})
        return fenced if keys_of(request) == ["code"] else stages_that_break_on()(request)

    (run, _), _ = requests_of(script, lambda client: run_pipeline(SMALL, client))
    assert is_right(run)


def test_an_unsolved_problem_is_not_searched():
    def script(request):
        is_coder = keys_of(request) == ["code"]
        return json.dumps({"code": WRONG}) if is_coder else stages_that_break_on()(request)

    label = labelled(script)
    assert Analysis.of(label).search is None
    assert {(node.responsibility, node.effect) for node in label.nodes} == {(None, 0)}


def test_an_unparsable_reply_is_retried_and_then_reported_as_no_cause():
    attempts = []

    def babbles_after_bad_c(request):
        if keys_of(request) == ["code"] and "bad_c" in request.messages[1].content:
            attempts.append(request)
            return '{"code": 5}'
        return f"Here it is:\n```json\n{stages_that_break_on()(request)}\n```"

    search = Analysis.of(label := labelled(babbles_after_bad_c, search="exhaustive")).search
    assert search.causes == ()
    assert [run.features for run in search.executions if run.failed is None] == [("c",), ("b", "c")]
    assert (len(attempts), label.nodes[2].responsibility) == (2 * 3, None)
    for reply in ("No.", '{"a": "half of an emoji: \\ud83d", "b": ""}'):
        assert labelled(lambda request, text=reply: text).failure.kind == "unparsable"


def test_an_outage_fails_the_label_and_invents_no_cause():
    def script(request):
        if "bad_" in request.messages[1].content:
            raise CallFailedError("unavailable", "Down.")
        return stages_that_break_on()(request)

    assert (labelled(script).status, labelled(script).nodes) == ("failed", ())


def test_repair_rewrites_the_chosen_features_and_never_sees_a_test():
    def script(request):
        if "turned out wrong" in request.messages[0].content:
            return json.dumps(dict.fromkeys(keys_of(request), "mended"))
        return stages_that_break_on("bad_b")(request)

    failed = DOCUMENTS | {"b": "bad_b", "code": WRONG}
    mended, requests = requests_of(script, lambda client: repair(SMALL, ["b"], failed, client))
    missed, _ = requests_of(script, lambda client: repair(SMALL, ["c"], failed, client))
    assert (is_right(mended), is_right(missed)) == (True, False)
    assert mended.tokens == 15 * len(requests)
    assert not any("assert" in str(request.messages) for request in requests)


def test_a_check_comes_before_the_code_and_reruns_only_what_it_changed():
    def script(change):
        def reply(request):
            if "agree with each other and" in request.messages[0].content:
                return json.dumps({"a": "fine a", "b": change})
            return stages_that_break_on()(request)

        return reply

    for change, later in (("fine b", [["code"]]), ("new b", [["c"], ["code"]])):
        run, requests = requests_of(script(change), lambda a: run_checked(SMALL, ["ab"], a))
        assert list(map(keys_of, requests)) == [["a", "b"], ["c"], ["a", "b"], *later]
        assert run.tokens == 15 * len(requests)


@pytest.mark.parametrize(("budget", "features"), [("E0+N17", 10), ("E50+N67", 4), ("E0+N100", 1)])
def test_pruning_keeps_the_best_features(budget, features):
    scores = random_scores(METAGPT.graph, 1)
    pruned = prune_pipeline(METAGPT, scores, Budget.parse(budget), PruningRule(), "")
    best = sorted(METAGPT.features, key=scores.agents.get)[-features:]
    assert set(pruned.features) == set(best)


def test_short_fields_are_capped_in_the_schema_but_code_is_not():
    short = replace(SMALL, max_chars=40)
    _, requests = requests_of(stages_that_break_on(), lambda client: run_pipeline(short, client))
    assert ['"maxLength": 40' in request.schema for request in requests] == [True, True, False]
