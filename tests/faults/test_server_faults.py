"""What a user gets from each command when the server misbehaves."""

import json
import re
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import pytest
from faults.jobs import COMMANDS, JOBS, SLOTS, run
from faults.model import PASSING_FAULTS, TASK_FAULTS, key_of, reply, task_of
from loopback import HANG, RESET, LoopbackServer, completion, error
from outputs import calls, rows

from e2cam.evaluation.records import read_records
from e2cam.labeling.label_file import read_labels

pytestmark = pytest.mark.slow

KINDS = list(TASK_FAULTS)


def with_task_faults(body, kinds=KINDS):
    """Each of the first tasks meets one fault. The next one's replies end early, but serve."""
    index, _ = task_of(body)
    if index is not None and index < len(kinds):
        return TASK_FAULTS[kinds[index]]
    return completion(reply(body), "length") if index == len(kinds) else reply(body)


def cut_off_with_an_answer(server, kinds=KINDS):
    return sum(task_of(body)[0] == len(kinds) for body in server.requests)


def failed_as(output):
    return {kind: int(n) for n, kind in re.findall(r"(?m)^(\d+) failed as (\w+): \S", output)}


@contextmanager
def restarting_server():
    """It shows each passing fault once, hangs once, and then dies and comes back."""
    faults, arrivals = [*PASSING_FAULTS, HANG], count()

    def restart():
        first.stop()
        time.sleep(0.05)
        servers.enter_context(LoopbackServer(reply, port=first.port))

    def respond(body):
        number = next(arrivals)
        if number == 40:
            restarting.start()
        if number >= 40:
            return RESET
        return faults[number] if number < len(faults) else reply(body)

    restarting = threading.Thread(target=restart)
    with ExitStack() as servers:
        yield (first := servers.enter_context(LoopbackServer(respond)))
        restarting.join()


def test_a_call_that_hangs_is_sent_again(undisturbed):
    with LoopbackServer(
        lambda body: reply(body) if server.requests[0] is not body else HANG
    ) as server:
        assert "Retries: " in run(JOBS["fast"].line(server, "llm.timeout=0.5"))
    assert JOBS["fast"].written() == undisturbed("fast").results


@pytest.mark.parametrize("name", COMMANDS)
def test_a_fault_of_the_set_up_stops_the_job_and_one_that_passes_does_not(
    name, undisturbed, monkeypatch
):
    job, arrivals = JOBS[name], count()

    def stops(message, *changes):
        output = run(job.line(server, "llm.attempts=2", *changes), status=1)
        assert (message in output, output.count("Error")) == (True, 1), output
        assert not any(job.written().values()) or b"is unfinished" in job.written()["table.md"]

    monkeypatch.setenv("OPENAI_API_KEY", "wrong")
    with LoopbackServer(api_key="right") as server:
        stops("refused the API key")
        monkeypatch.setenv("OPENAI_API_KEY", "right")
        stops(f"Set llm.model to one of: {server.model}", "llm.model=other", "out=other")
        assert len(server.requests) < 4 * SLOTS

        def die(body):
            if next(arrivals) < 3:
                return reply(body)
            threading.Thread(target=server.stop).start()
            return HANG

        server.respond = die
        stops("seems to be down", "llm.attempts=8")
    with restarting_server() as server:
        assert "Retries: " in run(job.line(server, "llm.attempts=100000"))
    assert job.written() == undisturbed(name).results


def test_a_server_that_fails_every_call_stops_the_job():
    with LoopbackServer(lambda body: error(503)) as server:
        output = run(JOBS["evaluate"].line(server, "llm.attempts=1"), status=1)
    assert "seems to be down" in output
    assert not JOBS["evaluate"].written()


def test_the_many_calls_of_one_task_that_always_fails_are_no_outage():
    def respond(body):
        return error(500) if task_of(body)[0] == 0 else reply(body)

    with LoopbackServer(respond) as server:
        line = JOBS["evaluate"].line(server, "limit=2", "repeats=12", "llm.attempts=1")
        for _ in range(2):  # the second time, no other call is left to succeed
            assert failed_as(run(line, status=3)) == {"unavailable": 1}


@pytest.mark.parametrize("name", ["paper", "fast", "cam"])
def test_a_fault_of_one_task_fails_its_label_and_a_rerun_retries_only_that(name, undisturbed):
    with LoopbackServer(with_task_faults) as server:
        output = run(JOBS[name].line(server, "llm.attempts=2"), status=3)
    labels, clean = read_labels(Path("out")), read_labels(undisturbed(name).folder / "out")
    assert failed_as(output) == dict.fromkeys(KINDS, 1)
    assert [label.failure.kind for label in labels[:5]] == KINDS
    assert not any(label.baseline or label.nodes or label.edges for label in labels[:5])
    assert labels[6:] == clean[6:]
    assert [node.utility for node in labels[5].nodes] == [node.utility for node in clean[5].nodes]

    summary = json.loads(Path("out/summary.json").read_text())
    assert (summary["labelled"], summary["failures"]) == (3, dict.fromkeys(KINDS, 1))
    right = [sum(o.correct for o in x.baseline) / len(x.baseline) for x in clean[5:]]
    assert summary["accuracy"] == pytest.approx(100 * sum(right) / 3)
    # Paired runs share replies, and each run counts those that it used.
    assert summary["cut_off"] >= cut_off_with_an_answer(server) > 0
    assert name == "fast" or summary["cut_off"] == cut_off_with_an_answer(server)
    assert f"Replies cut off: {summary['cut_off']}." in output

    with LoopbackServer(reply) as server:
        output = run(JOBS[name].line(server), status=3)
    assert failed_as(output) == {"cut_off": 1}  # its reply is stored, and would be the same
    assert "Raise llm.sampling.max_tokens" in output
    assert {task_of(body)[0] for body in server.requests} - {1} == {0, 2, 3, 4}
    labels = read_labels(Path("out"))
    assert all(labels[index] == clean[index] for index in (0, 2, 3, 4, 6, 7))


@pytest.mark.parametrize("name", ["evaluate", "evaluate_cam"])
def test_an_evaluation_drops_failed_tasks_and_bounds_what_they_could_change(name, undisturbed):
    with LoopbackServer(with_task_faults) as server:
        output = run(JOBS[name].line(server, "llm.attempts=2"), status=3)
    assert failed_as(output) == dict.fromkeys(KINDS, 1)
    assert all(words in output for words in ("failed tasks: none 5", "cut off: none", "worst"))
    clean = read_records(undisturbed(name).folder / "out/records.jsonl")
    for row in rows("out/results.csv"):
        kept = [r for r in clean if r.pruner == row["pruner"] and r.task_id[-1] in "567"]
        right = sum(record.outcome.correct for record in kept)
        assert (row["n"], row["failed"], row["overflow"]) == ("3", "5", "1")
        assert int(row["cut_off"]) > 0
        found = [float(row[key]) for key in ("accuracy", "accuracy_worst", "accuracy_best")]
        expected = [right / 6, right / 16, (right + 10) / 16]
        assert found == pytest.approx([100 * share for share in expected], abs=0.001)


def test_a_fault_in_one_arm_drops_its_task_from_all_and_is_counted_in_that_arm(undisturbed):
    def overflows_with_three_speakers(body):
        is_full = body["messages"][-1]["content"].count("Thought") == 3
        return TASK_FAULTS["overflow"] if is_full and task_of(body)[0] < 2 else reply(body)

    job, clean = JOBS["evaluate"], undisturbed("evaluate")
    with LoopbackServer(overflows_with_three_speakers) as server:
        assert "failed tasks: none 2, explainer 0, random 0" in run(job.line(server), status=3)
    found = rows("out/results.csv")
    assert [(row["n"], row["failed"]) for row in found] == [("6", "2"), ("6", "0"), ("6", "0")]
    for row, truth in list(zip(found, rows(clean.folder / "out/results.csv"), strict=True))[1:]:
        assert row["accuracy_worst"] == row["accuracy_best"] == truth["accuracy"]
        assert float(row["delta_worst"]) <= float(truth["delta"]) <= float(row["delta_best"])
        assert float(row["delta_best"]) - float(row["delta_worst"]) == 100 * 2 / 8

    with LoopbackServer(reply) as server:
        run(job.line(server))
    assert (len(server.requests), job.written()) == (2 * 2, clean.results)


def test_calibration_counts_each_failed_run_against_the_budget(undisturbed):
    with LoopbackServer(with_task_faults) as server:
        output = run(JOBS["calibrate"].line(server, "llm.attempts=2"), status=3)
    records = read_records(Path("out/records.jsonl"))
    failed = {record.task_id: record.failure.kind for record in records if record.failure}
    assert failed_as(output) == Counter(failed.values()) != {}
    assert "Each failed run counted against the budget" in output
    assert f"Replies cut off: {sum(r.outcome.cut_off for r in records if r.outcome)}." in output
    (row,), (clean,) = (
        rows(f / "out/candidates.csv") for f in (Path(), undisturbed("calibrate").folder)
    )
    assert float(row["loss"]) > float(clean["loss"])


def test_a_fit_reports_the_runs_that_it_left_out_and_design_retries_them(undisturbed):
    job, lasting = JOBS["design"], ["overflow", "rejected"]
    with LoopbackServer(with_task_faults) as server:
        assert "may succeed next time" in run(
            job.line(server, "llm.attempts=2", "cache_dir=first"), status=1
        )
        assert not job.written()
        server.respond = lambda body: with_task_faults(body, lasting)
        output = run(job.line(server), status=3)
        assert failed_as(output) == dict.fromkeys(lasting, 2 * 3)  # 2 passes, of 3 samples
        warning = "12 runs failed and are left out, and 24 replies were cut off"
        assert warning in output
        server.respond = reply
        teams = ("topology=agent_prune", "topology.path=out", "out=labels", "limit=1")
        assert warning in run(JOBS["paper"].line(server, *teams))
        run(job.line(server))
    assert json.loads(Path("out/designer.json").read_text())["failed"] == 0
    assert json.loads(Path("out/earlier/1/designer.json").read_text())["failed"] == 12
    assert (
        job.written()["designer.safetensors"]
        == undisturbed("design").results["designer.safetensors"]
    )


def test_a_table_says_what_failed_in_each_stage():
    with LoopbackServer(with_task_faults) as server:
        output = run(JOBS["reproduce"].line(server, "llm.attempts=2"), status=3)
    assert failed_as(output) == dict.fromkeys(KINDS, 3)  # one for each labeler, and one to evaluate
    for row in rows("out/results.csv"):
        assert (row["n"], row["failed"], int(row["cut_off"]) > 0) == ("3", "5", True)
        assert float(row["accuracy_best"]) - float(row["accuracy_worst"]) == 100 * 5 / 8
    for text in (output, Path("out/table.md").read_text(), Path("out/table.tex").read_text()):
        assert "5 of 8 graphs failed and are left out, and 12 replies were cut off" in text
        assert re.search(r"Evaluating: \d+ replies were cut off", text)


def test_cam_counts_the_replies_of_its_search_that_it_could_not_use(undisturbed):
    unusable = set()

    def stumbles_once_on_a_corruption(body):
        text = body["messages"][-1]["content"]
        if "broken Pitfalls" in text and (index := task_of(body)[0]) not in unusable:
            unusable.add(index)
            return completion('{"code": "def', "length") if index % 2 else "Sorry."
        return reply(body)

    with LoopbackServer(stumbles_once_on_a_corruption) as server:
        line = JOBS["cam"].line(server, "limit=3")
        for words in (line, [*line, "out=from-the-store"]):
            assert "Replies cut off: 1. Replies that did not parse: 3." in run(words)
    clean = read_labels(undisturbed("cam").folder / "out")[:3]
    assert [x.responsibilities for x in read_labels(Path("out"))] == [
        x.responsibilities for x in clean
    ]


def test_max_calls_bounds_cams_retries_too():
    attempts = Counter()

    def parses_at_the_third_attempt(body):
        attempts[question := key_of(body | {"seed": 0})] += 1
        return "Sorry." if attempts[question] % 3 else reply(body)

    no_reviews = Path("pipeline-1.yaml").read_text().partition("    review:")[0]
    Path("pipeline-1.yaml").write_text(no_reviews)
    with LoopbackServer(parses_at_the_third_attempt) as server:
        words = JOBS["cam"].line(server, "limit=1", "labeler.confirm=0")
        worst_case = calls(run([*words, "dry_run=true"]))
        for _ in range(2):  # stored calls count too
            output = run([*words, f"max_calls={worst_case}"], status=3)
            assert failed_as(output) == {"over_budget": 1}
            assert len(server.requests) <= worst_case
        run([*words, f"max_calls={3 * worst_case}"])
    assert worst_case < len(server.requests) <= 3 * worst_case
