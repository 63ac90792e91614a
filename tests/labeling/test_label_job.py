import asyncio
from dataclasses import replace
from itertools import count

import pytest
from builders import SUM, Scripted, role_of, team_of, with_runner

from e2cam.designers.shapes import Shape
from e2cam.errors import E2camError
from e2cam.labeling.e2.paper import PaperLabeler
from e2cam.labeling.job import LabelJob
from e2cam.labeling.label_file import FILE_NAME, read_labels, write_labels
from e2cam.labeling.labels import LabelProtocol
from e2cam.labeling.summary import summarise
from e2cam.labeling.utility import UtilityRule
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import Sampling
from e2cam.llm.store import CallStore
from e2cam.runtime.forecast import CallCounter

TEAM = team_of("abc", "ac bc")
CASES = [(replace(SUM, id=f"t{i}", question=f"Q{i}: 2 + 2?"), TEAM) for i in range(3)]


def labeler(utility=UtilityRule(), **changes):
    usual = {"llm": "scripted", "sampling": Sampling(), "seed": 0, "repetitions": 5}
    return PaperLabeler("sums", LabelProtocol(**usual | {"paired": False} | changes), utility)


def label(folder, how=None, cases=CASES, script=None, store=None):
    backend = Scripted(script)
    labels = with_runner(backend, LabelJob(how or labeler(), cases, folder).run, store)
    return labels, backend.requests


def only_a_to_c_matters(request):
    prompt = request.messages[1].content
    if role_of(request) == "c":
        return "I know it." if "Message from a" in prompt else "I am lost."
    if role_of(request) is None:
        return "Answer: 4" if "I know it." in prompt else "Answer: 5"
    return "A hint."


@pytest.mark.parametrize(("paired", "calls"), [(True, 180), (False, 330)])
def test_the_complete_team_costs_what_the_dry_run_says_and_only_once(tmp_path, paired, calls):
    how, cases, store = (
        labeler(paired=paired),
        [(SUM, Shape("complete").propose(SUM))],
        CallStore(None),
    )

    def forecast():
        counter = CallCounter(lambda _: "scripted", store)
        asyncio.run(counter.add(how.runs(*cases[0]), Sampling()))
        return counter.distinct - counter.stored, counter.stored

    assert forecast() == (calls, 0)
    first, sent = label(tmp_path / "one", how, cases, store=store)
    assert len(sent) == len(set(sent)) == calls
    assert forecast() == (0, calls)
    assert label(tmp_path / "other", how, cases, store=store) == (first, [])


@pytest.mark.parametrize("paired", [False, True])
def test_the_edge_that_matters_gets_the_effect_and_stays_in_the_subgraphs(tmp_path, paired):
    (first, *_), _ = label(tmp_path, labeler(paired=paired), script=only_a_to_c_matters)
    assert [(e.source, e.effect, e.utility) for e in first.edges] == [("a", 1, 0.8), ("b", 0, 0)]
    assert [node.utility for node in first.nodes] == [0.8, 0, 0.4]
    assert first.subgraphs["E50+N40"].model_dump() == {"nodes": ("a", "c"), "edges": (0,)}
    assert [c.reply.text for c in first.runs[0].calls if c.agent == "c"] == ["I know it."]
    assert read_labels(tmp_path)[0] == first


def test_token_costs_do_not_depend_on_the_store(tmp_path):
    (first, *_), _ = label(tmp_path, labeler(paired=True))
    assert {o.tokens for edge in first.edges for o in first.without[edge.edge]} == {4 * 15}


def test_a_new_alpha_needs_neither_calls_nor_the_store(tmp_path):
    label(tmp_path, script=only_a_to_c_matters)
    _, sent = label(tmp_path, labeler(UtilityRule(alpha=0.5)))
    assert (sent, read_labels(tmp_path)[0].edges[0].utility) == ([], 0.5)


def test_asking_for_agent_removal_later_sends_only_the_new_runs(tmp_path):
    store = CallStore(None)
    label(tmp_path, store=store)
    labels, sent = label(tmp_path, labeler(UtilityRule(nodes="removal")), store=store)
    assert len(sent) == 3 * 3 * 5 * 3  # tasks, removed agents, repetitions, calls
    assert all(len(labels[0].without[node.id]) == 5 for node in labels[0].nodes)


@pytest.mark.parametrize("team", [team_of("a"), team_of("ab")])
def test_teams_without_edges_can_be_labelled(tmp_path, team):
    labels, _ = label(tmp_path, labeler(UtilityRule(nodes="removal")), [(SUM, team)])
    assert (labels[0].status, summarise(labels).no_signal) == ("ok", 100)


def test_a_failed_call_makes_a_missing_label_which_alone_is_retried(tmp_path):
    def flaky(request):
        if "Q1" in request.messages[1].content and role_of(request) is None:
            raise CallFailedError("overflow", "too long")
        return "Answer: 4"

    store = CallStore(None)
    labels, _ = label(tmp_path, script=flaky, store=store)
    assert [(x.status, len(x.edges)) for x in labels] == [("ok", 2), ("failed", 0), ("ok", 2)]
    assert (summarise(labels).failures, summarise(labels).accuracy) == ({"overflow": 1}, 100)
    _, sent = label(tmp_path, store=store)
    assert all("Q1" in request.messages[1].content for request in sent)
    assert 15 <= len(sent) < 60
    assert [x.status for x in read_labels(tmp_path)] == ["ok"] * 3


def refuse(request):
    raise CallFailedError("rejected", "no")


def test_a_graph_that_has_failed_is_not_paid_for_in_full(tmp_path):
    def first_call_fails(request, calls=count()):
        return "Answer: 4" if next(calls) else refuse(request)

    cases = [(SUM, Shape("complete").propose(SUM))]
    (failed,), sent = label(tmp_path, cases=cases, script=first_call_fails)
    assert (failed.status, len(sent) < 110) == ("failed", True)


def test_a_failure_never_replaces_a_finished_label(tmp_path):
    finished, _ = label(tmp_path)
    labels, _ = label(tmp_path, labeler(UtilityRule(nodes="removal")), script=refuse)
    assert ({x.status for x in labels}, read_labels(tmp_path)) == ({"failed"}, finished)


def test_labels_of_an_older_grader_are_graded_again_from_the_store(tmp_path):
    store = CallStore(None)
    first, _ = label(tmp_path, store=store)
    write_labels(tmp_path, [x.model_copy(update={"grader": 0, "runs": ()}) for x in first])
    assert label(tmp_path, store=store) == (first, [])


def test_resuming_keeps_fields_that_it_does_not_know(tmp_path):
    first, _ = label(tmp_path)
    write_labels(tmp_path, [x.model_copy(update={"note": "mine"}) for x in first])
    label(tmp_path)
    assert read_labels(tmp_path)[0].note == "mine"


def test_a_half_written_line_is_labelled_again(tmp_path):
    label(tmp_path, script=only_a_to_c_matters)
    whole = (tmp_path / FILE_NAME).read_bytes()
    (tmp_path / FILE_NAME).write_bytes(whole[:-200])
    _, sent = label(tmp_path, script=only_a_to_c_matters)
    assert (len(sent), (tmp_path / FILE_NAME).read_bytes()) == (3 * 5 * 4, whole)


def test_a_smaller_job_keeps_the_other_labels_and_their_order(tmp_path):
    first, _ = label(tmp_path)
    label(tmp_path, cases=CASES[:1])
    assert read_labels(tmp_path) == first


@pytest.mark.parametrize(
    ("how", "cases", "message"),
    [
        (labeler(seed=1), CASES, r"seed=0 \(now 1\)"),
        (labeler(llm="other"), CASES, r"llm=scripted \(now other\)"),
        (labeler(sampling=Sampling(temperature=1)), CASES, "temperature=0.7"),
        (labeler(), [(replace(CASES[0][0], answer="5"), TEAM)], "t0 or its prompts have changed"),
        (labeler(), [(replace(CASES[0][0], question="?"), TEAM)], "t0 or its prompts have changed"),
        (labeler(), [(CASES[0][0], team_of("abc", "ab"))], "another team"),
    ],
)
def test_resuming_never_mixes_old_and_new_labels(tmp_path, how, cases, message):
    label(tmp_path)
    before = (tmp_path / FILE_NAME).read_bytes()
    with pytest.raises(E2camError, match=message):
        label(tmp_path, how, cases)
    assert (tmp_path / FILE_NAME).read_bytes() == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"format": "e2cam-labels/9"}', "e2cam-labels/9.*Upgrade"),
        ('{"format": "e2cam-labels/1"}', "Line 1 .* is damaged"),
        ('{"id": 1}', "not in the e2cam-labels format"),
        ("my notes", "not JSON"),
    ],
)
def test_a_foreign_file_is_refused_and_left_alone(tmp_path, line, message):
    (tmp_path / FILE_NAME).write_text(line)
    with pytest.raises(E2camError, match=message):
        label(tmp_path)
    assert (tmp_path / FILE_NAME).read_text() == line


def test_a_job_of_no_graphs_needs_no_folder_for_its_dry_run(tmp_path):
    assert LabelJob(labeler(), [], tmp_path / "empty shard").stored() == []


def test_max_calls_buys_whole_graphs():
    assert labeler().within(CASES, 179)[1] == CASES[:2]
    assert labeler().within(CASES, 180)[1] == CASES
    with pytest.raises(E2camError, match="takes 60"):
        labeler().within(CASES, 59)
