"""Signals, a full disk and a second job, with real processes."""

import logging
import os
import random
import resource
import shutil
import signal
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from itertools import count
from pathlib import Path

import pytest
from faults.jobs import COMMANDS, JOBS, SLOTS, TRAIN, Child, run
from faults.model import PASSING_FAULTS, key_of, reply
from filelock import FileLock
from loopback import HANG, LoopbackServer
from outputs import calls

from e2cam.llm.store import CallStore
from e2cam.workflows.tracking import WandbSettings, tracked

pytestmark = pytest.mark.slow

STOPPED = "Stopped. Finished work is saved, and the same command resumes."


class Unreliable:
    """Fails a fifth of the requests. Once it has given `answers`, it is due, and soon hangs."""

    def __init__(self, rng, answers=float("inf")):
        self.answered, self.due = [], threading.Event()
        self._rng, self._answers, self._lock = (
            random.Random(rng.random()),
            answers,
            threading.Lock(),
        )

    def __call__(self, body):
        with self._lock:
            if len(self.answered) >= self._answers:
                self.due.set()
            if len(self.answered) >= self._answers + SLOTS:
                return HANG
            if self._rng.random() < 0.2:
                return self._rng.choice(PASSING_FAULTS)
            self.answered.append(key_of(body))
        return reply(body)


def slow_disk():
    """So that a kill finds replies that have arrived, and are not stored yet."""
    add = CallStore._add
    CallStore._add = lambda *arguments: time.sleep(0.02) or add(*arguments)


def disk_of(size):
    """No file can grow past it."""

    def limit():
        sys.dont_write_bytecode = True  # Python would keep a cut-off .pyc, and fail on it later
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return limit


def run_until_full(words, size):
    with Child(words, disk_of(size)) as child:
        output = child.finish(1)
    assert output.count("Error") == 1
    assert "free some" in output.lower()
    assert not [*Path("out").rglob("*.tmp"), *Path("out").glob(".draft")]
    return output


@pytest.mark.parametrize("name", COMMANDS)
def test_faults_signals_and_a_full_store_change_no_result_and_repeat_only_calls_in_flight(
    name, undisturbed
):
    job, clean, rng, lives = JOBS[name], undisturbed(name), random.Random(name), []

    @contextmanager
    def life(*answers):
        lives.append(model := Unreliable(rng, *answers))
        with LoopbackServer(model) as server:
            yield job.line(server, "llm.attempts=50"), model

    with life() as (words, _):
        assert "the call store" in run_until_full(words, 50_000)
    kills = 10 if job.command.startswith("label") else 1
    signals = [signal.SIGINT, signal.SIGTERM, *[signal.SIGKILL] * kills]
    most = len(clean.calls) // (len(signals) + 2) - SLOTS
    for number in rng.sample(signals, len(signals)):
        with life(rng.randint(most // 2, most)) as (words, model), Child(words, slow_disk) as child:
            child.wait_for(model.due)
            time.sleep(rng.uniform(0, 0.02))
            child.send(number)
            expect_end(child, number)
        written = job.written()
        assert written.keys() <= {"labels.jsonl"} or b"is unfinished" in written["table.md"]
        assert b'"status":"failed"' not in job.written().get("labels.jsonl", b"")
    with life() as (words, _):
        run(words)

    assert job.written() == clean.results
    later = set()
    for model in reversed(lives):
        assert len(model.answered) == len(set(model.answered))
        assert len(later.intersection(model.answered)) <= SLOTS
        later.update(model.answered)
    assert later == clean.calls


def expect_end(child, number):
    if number == signal.SIGKILL:
        child.finish(-number)
    else:
        assert STOPPED in child.finish(130)


def signal_at(number, owner, method, call):
    """The process signals itself just before this call, counted from 0."""

    def prepare():
        original, made = getattr(owner, method), count()

        @wraps(original)
        def signalling(*arguments, **options):
            if next(made) == call:
                os.kill(os.getpid(), number)
            return original(*arguments, **options)

        setattr(owner, method, signalling)

    return prepare


def test_training_that_is_stopped_or_killed_ends_with_the_same_explainer(undisturbed):
    from e2cam.explainer.module import ExplainerModule
    from e2cam.explainer.network import Network

    clean = undisturbed("train")
    for number, moment in (
        (signal.SIGTERM, (Network, "fit_inputs", 0)),  # before Lightning has taken the signals
        (signal.SIGINT, (ExplainerModule, "training_step", 1)),
        (signal.SIGTERM, (ExplainerModule, "training_step", 1)),
        (signal.SIGKILL, (ExplainerModule, "training_step", 1)),
        (signal.SIGKILL, (Path, "replace", 2)),  # a checkpoint is written, and not yet in place
    ):
        with Child(TRAIN.line(), signal_at(number, *moment)) as child:
            expect_end(child, number)
        assert not TRAIN.written()
    assert "Resuming after epoch" in run(TRAIN.line())
    assert TRAIN.written() == clean.results


def test_a_label_that_a_full_disk_cut_in_half_is_made_again():
    job, larger_than_the_stores_files = JOBS["fast"], ("llm=simulated", "limit=20")
    run(job.line(None, *larger_than_the_stores_files, "out=whole"))
    words, size = (
        job.line(None, *larger_than_the_stores_files),
        Path("whole/labels.jsonl").stat().st_size,
    )
    run_until_full(words, size - 100)
    output = run(words)
    assert "Line 20 of out/labels.jsonl is half written" in output
    assert "1 of 20 graphs are still to label" in output
    assert (job.written(), calls(output)) == (job.written("whole"), 0)


def test_results_that_do_not_fit_leave_the_earlier_ones_whole(undisturbed):
    job, clean = JOBS["evaluate"], undisturbed("evaluate")
    shutil.copytree(clean.folder, ".", dirs_exist_ok=True)
    with LoopbackServer(reply) as server:  # records.jsonl fits, and the figure or the page does not
        output = run_until_full(job.line(server, "limit=2"), 33_000)
    assert "the call store" not in output
    assert job.written() == clean.results
    assert "limit: 8" in Path("out/evaluate.yaml").read_text()


def test_wandb_adds_no_traceback_to_a_full_disk(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(logging, "raiseExceptions", True)
    settings = WandbSettings(mode="offline", project="p", entity=None, group=None)
    with tracked(settings, "evaluate", tmp_path, {}):
        full = logging.FileHandler("/dev/full")
        full.handle(logging.makeLogRecord({"msg": "A line of its debug log."}))
        with suppress(OSError):
            full.close()
    assert "Traceback" not in capsys.readouterr().err


def test_a_checkpoint_that_does_not_fit_leaves_the_last_one(undisturbed):
    clean = undisturbed("train")
    run(TRAIN.line(None, "trainer.max_epochs=2"))
    before = Path("out/last.ckpt").read_bytes()
    run_until_full(TRAIN.line(), len(before) // 2)
    assert Path("out/last.ckpt").read_bytes() == before
    assert "Resuming after epoch 2" in run(TRAIN.line())
    assert TRAIN.written() == clean.results


@pytest.mark.parametrize("name", ["fast", "design", "evaluate", "calibrate", "reproduce", "train"])
def test_a_second_job_leaves_an_output_folder_alone(name):
    with LoopbackServer(reply) as server, FileLock("out/.lock"):
        words = JOBS[name].line(server) if name in JOBS else TRAIN.line()
        assert "Another job is writing to out." in run(words, status=1)
    assert os.listdir("out") == [".lock"]  # noqa: PTH208
    assert not server.requests


@pytest.mark.parametrize("name", ["fast", "design", "reproduce"])
def test_two_jobs_on_one_store_agree_although_the_server_never_repeats_itself(name, undisturbed):
    undisturbed(name)  # for its imports
    job, arrivals, released = JOBS[name], count(), threading.Event()
    asked = [threading.Event(), threading.Event()]

    def model_of(index):
        def respond(body):
            asked[index].set()
            released.wait()
            return reply(body | {"seed": next(arrivals)})

        return respond

    with ExitStack() as stack:
        servers = [stack.enter_context(LoopbackServer(model_of(index))) for index in (0, 1)]
        stack.callback(released.set)
        first = stack.enter_context(Child(job.line(servers[0], "out=first")))
        first.wait_for(asked[0])
        second = stack.enter_context(Child(job.line(servers[1], "out=second")))
        if name == "fast":
            second.wait_for(asked[1])
        else:
            second.read_until("Waiting for another job")
        released.set()
        first.finish()
        second.finish()
    assert job.written("first") == job.written("second") != {}
    assert name != "design" or not servers[1].requests
