"""What commands leave on disk: newer versions are refused, and no file holds a key or code."""

import re
import shutil
import sqlite3
from base64 import b64encode
from contextlib import closing
from pathlib import Path

import pytest
from faults.jobs import JOBS, SAMPLES, TRAIN, run
from faults.model import reply, task_of
from loopback import LoopbackServer, error
from offline_wandb import offline_runs

WORLD = "llm=simulated dataset=synthetic limit=1 out=out"
LABEL = f"label labeler=paper {WORLD}"
EVALUATE = f"evaluate explainer=explainer-1 {WORLD} wandb.mode=disabled"
MERGE = "merge wandb.mode=disabled out=out shards=shards-1"


@pytest.mark.parametrize(
    ("file", "sample", "command"),
    [
        ("out/labels.jsonl", "labels-1/labels.jsonl", LABEL),
        ("old/labels.jsonl", "labels-1/labels.jsonl", "train labels=old"),
        ("out/last.ckpt", "checkpoint-2/last.ckpt", " ".join(TRAIN.line())),
        ("explainer-1/explainer.json", None, EVALUATE),
        ("explainer-1/calibration.json", "calibration-1.json", f"{EVALUATE} budget=auto"),
        (
            "old/designer.json",
            "designer-1/agent_prune/designer.json",
            f"{LABEL} topology=agent_prune topology.path=old",
        ),
        ("team.json", "team-1.json", f"{LABEL} topology=file topology.path=team.json"),
        ("pipeline-1.yaml", None, " ".join(JOBS["cam"].line(None, "llm=simulated"))),
        ("shards-1/labels/shard-1-of-2/shard.json", None, f"{MERGE}/labels"),
        ("shards-1/labels/shard-1-of-2/summary.json", None, f"{MERGE}/labels"),
        ("shards-1/labels/shard-0-of-2/label.yaml", None, f"{MERGE}/labels"),
        ("explainer-1/train.yaml", "run-1.yaml", f"{EVALUATE} pruners=no_message_passing"),
    ],
    ids=lambda value: Path(str(value).split()[0]).name,
)
def test_a_newer_format_is_refused_by_name_and_left_alone(file, sample, command):
    shutil.copytree(SAMPLES / "shards-1", "shards-1")
    path = Path(file)
    path.parent.mkdir(exist_ok=True)
    content = (SAMPLES / sample if sample else path).read_bytes()
    tag = re.search(rb"e2cam-[\w-]+/\d", content)[0]
    path.write_bytes(newer := content.replace(tag, tag[:-1] + b"9"))
    output = run(command.split(), status=1)
    assert re.search(f"{file}.* has format {tag[:-1].decode()}9, and this release reads", output)
    assert path.read_bytes() == newer


def test_a_newer_call_store_is_refused_by_name():
    store = shutil.copyfile(SAMPLES / "calls-1.sqlite", "calls.sqlite")
    with closing(sqlite3.connect(store)) as db, db:
        db.execute("UPDATE meta SET value = 'e2cam-calls/9'")
    assert "calls.sqlite has format e2cam-calls/9" in run([*LABEL.split(), "cache_dir=."], status=1)


@pytest.mark.parametrize("name", [*JOBS, "train"])
@pytest.mark.slow
def test_no_command_writes_a_pickle(name, undisturbed):
    folder = undisturbed(name).folder
    files = [
        path for top in ("out", "runs") for path in (folder / top).rglob("*") if path.is_file()
    ]
    assert len(files) > 2
    for path in files:
        content = path.read_bytes()
        is_pickle = content.startswith(b"\x80") and content.endswith(b".")
        assert not is_pickle, path
        assert not content.startswith(b"PK\x03\x04"), path  # the archive of torch.save


def leaks(output, *secrets):
    places = {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    places["the terminal"] = output.encode()
    return [name for name, content in places.items() if any(s.encode() in content for s in secrets)]


def test_no_key_reaches_the_terminal_a_file_or_wandb(monkeypatch):
    secrets = ("key-in-the-environment", "password-in-the-url", "key-in-the-query")
    token = b64encode(f"ann:{secrets[1]}".encode()).decode()
    monkeypatch.setenv("OPENAI_API_KEY", secrets[0])

    def echoes_for_one_task(body):
        said = f"Not for {' or '.join(secrets)} or {token}."
        return error(400, said) if task_of(body)[0] == 0 else reply(body)

    with LoopbackServer(echoes_for_one_task) as server:
        url = f"{server.url.replace('//', f'//ann:{secrets[1]}@')}?key={secrets[2]}"
        common = (f"llm.base_url={url}", "limit=3")
        output = "".join(
            run(JOBS[name].line(server, *common, *changes), status=3)
            for name, *changes in (
                ("fast", "out=labels", "shards=2", "shard=0"),
                ("design", "out=designer"),
                ("evaluate", "out=shards", "shards=2", "shard=0"),
                ("evaluate", "wandb.mode=offline"),
            )
        )
    assert "Not for [key] or [key] or [key] or [key]" in Path("out/records.jsonl").read_text()
    assert [logged.config["llm"]["base_url"] for logged in offline_runs("out")] == [server.url]
    assert leaks(output, *secrets, token) == []


@pytest.mark.parametrize(
    "setting",
    [
        "llm.base_url=ann:top-secret@127.0.0.1/v1",
        "llm.base_url=http://ann:top/secret@127.0.0.1/v1",
        "llm.api_key_env=sk-top-secret",
        "+llm.api_key=sk-top-secret",
    ],
)
def test_a_key_in_the_wrong_place_is_not_repeated(setting):
    with LoopbackServer(reply, api_key="right") as server:
        assert leaks(run(JOBS["fast"].line(server, setting), status=1), "secret") == []


def test_a_sweep_saves_no_key():
    with LoopbackServer(reply) as server:
        url = f"'{server.url.replace('//', '//ann:secret@')}?key=secret'"
        output = run(JOBS["fast"].line(server, f"llm.base_url={url}", "limit=1", "-m", "seed=0,1"))
    flags = ("llm.command=[no-such-program]", "llm.extra_args=[--api-key,secret]")
    output += run(JOBS["fast"].line(None, *flags, "out=other", "-m", "seed=0,1"), status=1)
    assert list(Path("runs/sweeps").glob("*/multirun.yaml"))
    assert leaks(output, "secret") == []
