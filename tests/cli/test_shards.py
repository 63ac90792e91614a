import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from loopback import LoopbackServer, error
from offline_wandb import offline_runs
from outputs import calls, rows
from sharding import SMALL, against, answer, write_tasks

from e2cam.io.locks import exclusive
from e2cam.sharding.shard import Shard

pytestmark = pytest.mark.slow

SAMPLES = Path(__file__).parents[1] / "samples"
WORLD = "llm=simulated dataset=synthetic topology=random topology.agents=3"
LABEL = f"label {WORLD} {SMALL}"


def assert_same_files(first, second, *names):
    for name in names:
        assert Path(first, name).read_bytes() == Path(second, name).read_bytes(), name


@given(st.lists(st.sampled_from("abcdefg")), st.integers(1, 9), st.integers(0, 9))
def test_each_task_has_one_shard_which_a_higher_limit_does_not_change(ids, count, limit):
    parts = [Shard(index, count).places(ids) for index in range(count)]
    assert sorted(place for part in parts for place in part) == list(range(len(ids)))
    sizes = [len({ids[place] for place in part}) for part in parts]
    assert (sum(sizes), max(sizes) - min(sizes) <= 1) == (len(set(ids)), True)
    for index, part in enumerate(parts):
        assert Shard(index, count).places(ids[:limit]) == [p for p in part if p < limit]


def test_merged_labels_equal_a_single_run_within_the_same_max_calls(e2cam):
    job = f"label {WORLD} labeler=fast topology.graphs=2 limit=7 max_calls=100"
    sent = calls(e2cam(job, "out=single", "cache_dir=apart"))
    assert 50 < sent <= 100
    e2cam(job, "-m", "shards=3", "shard=0,1", "out=split")
    assert "e2cam merge shards=split" in e2cam(job, "shards=3", "shard=2", "out=split")
    assert calls(e2cam(job, "shards=3", "shard=1", "out=split")) == 0
    assert f"added {sent} calls" in e2cam("merge shards=split")
    assert_same_files("single", "split", "labels.jsonl")
    summaries = [json.loads(Path(f, "summary.json").read_text()) for f in ("single", "split")]
    assert summaries[0] | {"spent": None} == summaries[1] | {"spent": None}
    # Another split of the same work finds every call in the merged store.
    assert calls(e2cam(job, "shards=2", "shard=1", "out=other")) == 0


def test_a_merge_refuses_by_name_what_would_not_equal_a_single_run(e2cam):
    def refusal(*words):
        return e2cam("merge shards=split", *words, status=1)

    job = f"{LABEL} limit=2 shards=3 out=split"
    e2cam(job, "shard=0")
    e2cam(job, "shard=1", "llm.sampling.top_k=5")
    assert "Missing: shard-2-of-3." in refusal()
    e2cam(job, "shard=2")  # it has no task
    assert "split/shard-1-of-3: llm.sampling.top_k=5 (not 20)" in refusal()
    shutil.rmtree("split/shard-1-of-3")
    e2cam(job, "shard=1")

    labels = Path("split/shard-0-of-3/labels.jsonl")
    whole = labels.read_bytes()
    labels.write_bytes(whole[:-9])
    Path("split/shard-1-of-3/shard.json").rename("shard.json")
    assert "finished: split/shard-0-of-3, split/shard-1-of-3." in refusal()
    assert not Path("runs/calls").exists()
    assert "added 0 calls" not in e2cam("merge shards=split calls_only=true")
    labels.write_bytes(whole)
    record = json.loads(Path("shard.json").read_text()) | {"format": "e2cam-shard/2"}
    Path("split/shard-1-of-3/shard.json").write_text(json.dumps(record))
    assert "e2cam-shard/2, and this release reads" in refusal()
    Path("shard.json").replace("split/shard-1-of-3/shard.json")

    shutil.copytree("split/shard-0-of-3", "copy")
    assert "shard-0-of-3 is there twice" in refusal("shards=[split,copy]")
    Path("old/shard-0-of-2").mkdir(parents=True)
    assert "shards=2: old/shard-0-of-2" in refusal("shards=[split,old]")
    with exclusive(labels.parent):
        assert "writing to split/shard-0-of-3. Merge when it has finished." in refusal()
    e2cam(f"{LABEL} limit=3 out=more")
    assert "more holds 1 label(s) that the shards do not" in refusal("out=more")
    assert not Path("split/labels.jsonl").exists()
    assert "2 graphs labelled" in e2cam("merge shards=split")


@pytest.mark.parametrize(
    ("words", "message"),
    [("shards=4", "-m 'shard=range(4)'"), ("shards=4 shard=4", "numbered from 0")],
)
def test_a_shard_must_be_named_and_exist(e2cam, words, message):
    assert message in e2cam(f"{LABEL} {words}", status=1)


def test_a_sweep_over_more_than_shards_keeps_its_jobs_apart(e2cam):
    e2cam(f"{LABEL} limit=2 -m seed=0,1 shards=1 shard=0 out=sweep")
    jobs = sorted(Path("sweep").iterdir())
    assert f"apart: {jobs[0]}, {jobs[1]}." in e2cam("merge shards=sweep", status=1)
    assert "2 graphs labelled" in e2cam(f"merge shards={jobs[1]}")


def test_failed_tasks_hide_no_shard_and_give_status_3(e2cam):
    def overflowing(body):
        if any(f"Task {n}:" in str(body) for n in (0, 2)):
            return error(400, "This model's maximum context length is 8 tokens.")
        return answer(body)

    with LoopbackServer(overflowing) as server:
        job = f"label {against(server, write_tasks(4))} -m shards=3 shard=range(3) out=split"
        output = e2cam(job, status=3)
        assert "2 of 3 jobs had failed tasks.\nshard=0, shard=2: 1 failed as overflow" in output
        output = e2cam("merge shards=split", status=3)
        assert "2 graphs labelled and 2 failed" in output
        assert "They are in split/shard-0-of-3, split/shard-2-of-3." in output
        server.respond = answer
        e2cam(job.replace("range(3)", "0"))
    assert "3 graphs labelled and 1 failed" in e2cam("merge shards=split", status=3)


def test_a_job_runs_outside_the_main_thread(e2cam):
    with ThreadPoolExecutor(1) as pool:
        assert "1 graphs labelled" in pool.submit(e2cam, f"{LABEL} limit=1").result()


def test_merged_cam_labels_give_the_same_ranking(e2cam):
    job = (
        "label labeler=cam llm=simulated dataset=synthetic_code pipeline=self_collaboration "
        "limit=3 labeler.repetitions=1 labeler.max_executions=4 labeler.confirm=0"
    )
    e2cam(job, "out=single", "cache_dir=apart")
    e2cam(job, "-m", "shards=2", "shard=0,1", "out=split")
    e2cam("merge shards=split")
    assert_same_files("single", "split", "labels.jsonl", "ranking.csv", "ranking.json")


@pytest.mark.parametrize(
    ("words", "shards"),
    [
        (f"{WORLD} explainer={SAMPLES}/explainer-1 topology.graphs=2 limit=5 pruners=degree", 2),
        (
            f"llm=simulated dataset=synthetic_code explainer={SAMPLES}/explainer-1-cam "
            "pipeline=self_collaboration budget=E0+N40 limit=2",
            3,
        ),
    ],
    ids=["teams", "pipeline"],
)
def test_merged_records_give_the_same_results(e2cam, words, shards):
    job = f"evaluate {words} repeats=1"
    e2cam(job, "out=single", "cache_dir=apart", "wandb.mode=disabled")
    e2cam(job, "-m", f"shards={shards}", f"shard=range({shards})", "out=split")
    assert not list(Path("split").rglob("results.csv"))
    assert "evaluation.html" in e2cam("merge shards=split")
    names = ("records.jsonl", "results.csv", "accuracy_vs_tokens.png", "evaluation.html")
    assert_same_files("single", "split", *names)
    (run,) = offline_runs("split")
    assert run.metrics["none/n"] == int(rows("single/results.csv")[0]["n"])


def test_shards_pay_once_for_one_designer(e2cam):
    with LoopbackServer(answer) as server:
        designer = "topology=agent_prune topology.limit=2"
        job = f"label {against(server, write_tasks(2), designer)} shards=2"
        assert "topology.path=DIR" in e2cam(job, "shard=1", status=1)
        assert not server.requests

        # A shard stops in mid-fit, and one with another store is the next to get its turn.
        server.respond = lambda body: answer(body) if len(server.requests) < 9 else error(401)
        e2cam(job, "shard=0", "llm.concurrency=1", "out=stopped", status=1)
        paid, server.respond = server.requests[:8], answer
        server.requests.clear()
        output = e2cam(job, "-m", "shard=0,1", "out=split")
        assert not [body for body in paid if body in server.requests]
    assert output.count("Fitting") == 1
    assert "2 graphs labelled" in e2cam("merge shards=split")


def test_the_stored_sample_of_shards_merges(e2cam):
    shutil.copytree(SAMPLES / "shards-1", "shards")
    assert "2 graphs labelled" in e2cam("merge shards=shards/labels")
    e2cam("merge shards=shards/evaluation wandb.mode=disabled")
    assert [row["n"] for row in rows("shards/evaluation/results.csv")] == ["2"] * 3


@pytest.mark.parametrize(
    ("richer", "poorer"),
    [
        ("labeler=fast", "labeler=fast max_calls=30"),
        ("labeler=fast max_calls=60", "labeler=fast max_calls=30"),
        (f"{SMALL} labeler.nodes=removal", SMALL),
    ],
)
def test_a_merge_replaces_no_label_by_a_poorer_one(e2cam, richer, poorer):
    job = f"label {WORLD} limit=1 out=split"
    e2cam(f"{job} {richer}")
    labels = Path("split/labels.jsonl").read_bytes()
    e2cam(f"{job} {poorer} shard=0")
    assert "1 label(s) that the shards do not" in e2cam("merge shards=split", status=1)
    assert Path("split/labels.jsonl").read_bytes() == labels
    e2cam("merge shards=split out=other")
    e2cam(f"{job} {richer} shard=0")
    e2cam("merge shards=split out=other")
    assert Path("other/labels.jsonl").read_bytes() == labels


def test_a_failed_label_replaces_no_finished_one_and_is_itself_no_loss(e2cam):
    with LoopbackServer(answer) as server:
        job = f"label {against(server, write_tasks(2))}"
        e2cam(job, "limit=1", "out=finished", "cache_dir=apart")
        server.respond = lambda _: error(400, "This model's maximum context length is 8 tokens.")
        e2cam(job, "out=failed", status=3)
        e2cam(job, "limit=1", "shard=0", "out=split", status=3)
    assert "1 label(s) that the shards do not" in e2cam("merge shards=split out=finished", status=1)
    assert "0 graphs labelled and 1 failed" in e2cam("merge shards=split out=failed", status=3)
