"""Two servers call their models by one name. One is always right, and the other always wrong."""

import asyncio
import json
import shutil
import sys
from pathlib import Path

import pytest
from faults.jobs import JOBS, SAMPLES, run
from faults.model import reply
from loopback import MODEL, RESET, LoopbackServer, error

import e2cam
from e2cam.llm.origins import Origin, read_origins

RIGHT, WRONG = "scores 100.0%", "scores 0.0%"
BOTH_WAYS = ("llm.tag=NAME", "llm.same_model=true")


@pytest.fixture
def good():
    lines = (json.dumps({"id": n, "question": f"{n}: 2 + 2?", "answer": 4}) for n in range(4))
    Path("tasks.jsonl").write_text("\n".join(lines))
    with LoopbackServer(lambda body: "Answer: 4", others=["small"]) as server:
        yield server


@pytest.fixture
def bad():
    with LoopbackServer(lambda body: "Answer: 5") as server:
        yield server


def label(url, *words, status=0):
    line = (
        "label dataset=file dataset.path=tasks.jsonl topology=chain topology.agents=2 out=out "
        f"cache_dir=calls labeler.repetitions=1 llm=server llm.model={MODEL}"
    )
    address = f"[{','.join(url)}]" if isinstance(url, list) else f"'{url}'"
    return run([*line.split(), f"llm.base_url={address}", *words], status)


def files():
    return {p: p.read_bytes() for p in Path().rglob("[!.]*") if p.suffix in (".json", ".yaml")}


@pytest.mark.parametrize("change", ["seed=0", "out=other", "cache_dir=other", "dry_run=true"])
def test_another_server_stops_the_job_before_any_result(good, bad, change):
    assert RIGHT in label(good.url)
    before = files()
    output = label(bad.url, change, status=1)
    assert all(words in output for words in (str(good.port), str(bad.port), *BOTH_WAYS))
    assert ("scores" in output, bad.requests, files()) == (False, [], before)


def test_a_tag_keeps_them_apart(good, bad):
    label(good.url)
    assert WRONG in label(bad.url, "llm.tag=bad", "out=bad")
    assert "Sent 0 calls" in label(good.url, "out=again")


def test_a_move_is_declared_once_and_costs_no_call(good, bad):
    label(good.url)
    label(bad.url, "llm.same_model=true", "dry_run=true")
    label(bad.url, status=1)
    for words in (["llm.same_model=true"], [], ["out=other"]):
        assert RIGHT in label(bad.url, *words)
    assert bad.requests == []
    label(good.url.replace("127.0.0.1", "localhost") + "/")


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ({"root": "/step-100"}, {"root": "/step-200"}, 1),
        ({"meta": {"size": 8}}, {"meta": {"size": 4}}, 1),
        ({"owned_by": "library", "created": 1}, {"owned_by": "library", "created": 2}, 1),
        ({"created": 1, "max_model_len": 9}, {"created": 2, "max_model_len": 8}, 0),
    ],
)
def test_other_weights_at_the_same_address_stop_the_job(good, before, after, status):
    good.weights[MODEL] = before
    label(good.url)
    good.weights[MODEL] = after
    label(good.url, status=status)


def test_an_agents_own_model_is_checked_though_nothing_is_left_to_label(good):
    nodes = [{"id": name, "role": "Adder", "prompt": "Add.", "model": "small"} for name in "ab"]
    Path("team.json").write_text(json.dumps({"nodes": nodes, "edges": []}))
    line = (
        "label dataset=file dataset.path=tasks.jsonl topology=file topology.path=team.json "
        f"llm=server llm.model={MODEL} llm.base_url={good.url}"
    )
    good.weights["small"] = {"root": "first"}
    run(line.split())
    good.weights["small"] = {"root": "second"}
    assert "replies of small" in run(line.split(), status=1)


def test_with_no_server_the_store_serves_and_says_whose_replies_it_holds(good):
    label(good.url)
    with LoopbackServer() as gone:
        pass
    output, came_from = label(gone.url, "out=other"), f"came from http://localhost:{good.port}/v1"
    assert (RIGHT in output, came_from in output) == (True, True)
    assert str(good.port) in Path("other/label.yaml").read_text()
    assert read_origins(Path("other")) == read_origins(Path("calls"))


def test_a_store_with_no_record_pays_for_no_call_and_gets_one(good, bad):
    label(good.url)
    Path("calls/origins.json").unlink()
    output = label(good.url, "out=other")
    assert ("Sent 0 calls" in output, "does not say what gave" in output) == (True, True)
    label(bad.url, "out=third", status=1)


def test_a_server_that_never_replied_claims_no_name(good, bad):
    bad.respond = lambda body: error(401)
    label(bad.url, status=1)
    assert RIGHT in label(good.url)


def test_servers_that_are_listed_together_are_one_model_unless_they_say_otherwise(good, bad):
    good.weights[MODEL], bad.weights[MODEL] = {"root": "a"}, {"root": "b"}
    assert "different weights" in label([good.url, bad.url], status=1)
    label(good.url)
    label([good.url, bad.url], status=1)
    assert bad.requests == []
    bad.weights = good.weights
    label([good.url, bad.url], "out=both")
    label(bad.url)


def test_weights_that_change_in_a_restart_stop_the_job_and_are_not_stored(good):
    def restart(body):
        good.weights[MODEL], good.respond = {"root": "b"}, lambda body: "Answer: 5"
        return RESET

    good.weights[MODEL] = {"root": "a"}
    good.respond = lambda body: "Answer: 4" if len(good.requests) < 3 else restart(body)
    assert "root b" in label(good.url, "llm.concurrency=1", status=1)
    good.weights[MODEL], good.respond = {"root": "a"}, lambda body: "Answer: 4"
    label(good.url)
    assert "Answer: 5" not in Path("out/labels.jsonl").read_text()


def test_of_two_jobs_that_start_together_on_an_empty_store_one_stops(good, bad):
    team = e2cam.Team([e2cam.Agent(name, "Adder", "Add.") for name in "ab"])

    async def both():
        tasks, llms = (
            [e2cam.make_task("2 + 2?", 4)],
            [e2cam.Server(s.url, MODEL) for s in (good, bad)],
        )
        jobs = (e2cam.label_async(team, tasks, llm, out=f"out{n}") for n, llm in enumerate(llms))
        return await asyncio.gather(*jobs, return_exceptions=True)

    assert sum(isinstance(end, e2cam.E2camError) for end in asyncio.run(both())) == 1


def test_a_merge_joins_two_servers_replies_only_if_told_that_they_are_one_model(good, bad):
    label(good.url, "shards=2", "shard=0")
    label(bad.url, "shards=2", "shard=1")
    merge = ["merge", "shards=out", "cache_dir=calls"]
    for words in ([], ["calls_only=true"]):
        assert "same_model=true" in run([*merge, *words], status=1)
    assert not Path("calls/calls.sqlite").exists()
    run([*merge, "same_model=true"])
    with LoopbackServer() as third:
        label(third.url, "cache_dir=other", status=1)
        label(third.url, "shards=2", "shard=0", "out=other", status=1)
    assert "Sent 0 calls" in label(bad.url, "out=other")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cam", "design", "evaluate", "reproduce"])
def test_every_command_checks(name, undisturbed):
    shutil.copytree(undisturbed(name).folder, ".", dirs_exist_ok=True)
    with LoopbackServer(reply) as server:
        output = run(JOBS[name].line(server, "llm.same_model=false"), status=1)
    assert (BOTH_WAYS[1] in output, server.requests) == (True, [])


def test_no_key_is_written_down(good, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret-of-the-account")
    good.weights[MODEL] = {"root": "https://ann:secret@bucket/w?sig=secret secret-of-the-account"}
    label(good.url.replace("//", "//ann:secret-word@") + "?key=secret-query")
    assert b"secret" not in b"".join(files().values())
    label(good.url + "?key=rotated")


def test_a_model_that_we_run_is_known_by_its_files_and_flags_and_not_by_its_port():
    def origin(llm):
        return asyncio.run(llm.backend().origins(None))[0]

    def vllm(**options):
        return origin(e2cam.Vllm("checkpoint", command=[sys.executable], **options))

    Path("checkpoint").mkdir()
    (weights := Path("checkpoint/model.safetensors")).write_bytes(b"a" * 9999)
    first, local = vllm(), origin(e2cam.Local("checkpoint"))
    assert vllm(port=9, tensor_parallel=2, extra_args="--api-key secret") == first
    for flags in ("--revision v2", "--quantization=fp8"):
        assert not vllm(extra_args=flags).is_like(first)
    weights.write_bytes(b"b" * 9999)
    assert not vllm().is_like(first)
    assert not origin(e2cam.Local("checkpoint")).is_like(local)


def test_the_sample_opens():
    shutil.copy(SAMPLES / "origins-1.json", "origins.json")
    weights = {"root": "Qwen/Qwen3-8B", "owned_by": "vllm"}
    assert read_origins(Path()) == {"default": [Origin("http://localhost:8000/v1", weights)]}


@pytest.mark.parametrize(
    "text", ["", '{"format": "e2cam-origins/1"}', "[" * 10**5], ids=["empty", "partial", "deep"]
)
def test_a_damaged_record_of_origins_says_how_to_mend_it(text):
    Path("origins.json").write_text(text)
    with pytest.raises(e2cam.E2camError, match=r"origins.json is damaged: .* Delete it"):
        read_origins(Path())


@pytest.mark.parametrize("labeler", ["fast", "paper"])
def test_shards_together_send_no_more_than_max_calls_whatever_is_retried(good, labeler):
    good.respond = lambda body: error(500) if len(good.requests) % 5 else "Answer: 4"
    for shard in range(4):
        words = (f"labeler={labeler}", "llm.concurrency=1", "shards=4", f"shard={shard}")
        assert "part of max_calls" in label(good.url, "max_calls=40", *words, status=3)
    assert 40 - 4 < len(good.requests) <= 40
