import asyncio
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from e2cam.errors import E2camError
from e2cam.llm.calls import ChatMessage, Completion, Request, Sampling
from e2cam.llm.store import CallStore, call_key

SAMPLE = Path(__file__).parents[1] / "samples" / "calls-1.sqlite"
MODEL = "Qwen/Qwen3-8B"
REQUEST = Request(
    (ChatMessage("system", "Be brief."), ChatMessage("user", "What is 6 × 7?")), Sampling(), 7
)
KEY = "433c26eed91e78df531eeef5f05fa9bc10bf2c3b5cb090f9f6af645326b28866"
REPLY = Completion("6 × 7 = 42", "stop", 21, 9, 16, "Six sevens.")


def start_job(folder, code):
    preamble = (
        "import os, pathlib, resource, sys\n"
        "from e2cam.llm.calls import Completion\n"
        "from e2cam.llm.store import CallStore\n"
        "store = CallStore(pathlib.Path(sys.argv[1]))\n"
    )
    command = [sys.executable, "-c", preamble + code, folder]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def edit_sample(folder, statement):
    shutil.copy(SAMPLE, folder / "calls.sqlite")
    with closing(sqlite3.connect(folder / "calls.sqlite", isolation_level=None)) as db:
        db.execute(statement)


@pytest.fixture(params=["WAL", "DELETE"])
def either_journal(request, tmp_path):
    CallStore(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / "calls.sqlite")) as db:
        db.execute(f"PRAGMA journal_mode={request.param}")


def test_keys_never_change():
    assert call_key(MODEL, REQUEST) == KEY


def test_a_schema_and_the_order_of_its_properties_join_the_key():
    schemas = [None, '{"properties": {"a": {}, "b": {}}}', '{"properties": {"b": {}, "a": {}}}']
    assert len({call_key(MODEL, replace(REQUEST, schema=schema)) for schema in schemas}) == 3


def test_whole_numbers_key_as_their_floats():
    as_int, as_float = (replace(REQUEST, sampling=Sampling(temperature=t)) for t in (0, 0.0))
    assert call_key(MODEL, as_int) == call_key(MODEL, as_float)


def test_every_part_of_a_call_is_in_its_key():
    settings = {
        "temperature": 0.1,
        "top_p": 0.1,
        "top_k": 1,
        "min_p": 0.1,
        "max_tokens": 1,
        "thinking": True,
    }
    assert set(settings) == {field.name for field in fields(Sampling)}
    requests = [
        replace(REQUEST, seed=8),
        replace(REQUEST, messages=REQUEST.messages[1:]),
        replace(REQUEST, messages=(ChatMessage("user", "Be brief."), REQUEST.messages[1])),
        *(replace(REQUEST, sampling=Sampling(**{name: v})) for name, v in settings.items()),
    ]
    keys = [KEY, call_key("other", REQUEST), *(call_key(MODEL, request) for request in requests)]
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize("on_disk", [True, False])
def test_the_first_reply_is_kept_exactly(tmp_path, on_disk):
    odd = replace(REPLY, text="nul \0, half a pair \ud83d, 😀")
    with closing(CallStore(tmp_path / "new folder" if on_disk else None)) as store:
        assert store.get(KEY) is None
        assert store.put(KEY, odd) == store.put(KEY, REPLY) == store.get(KEY) == odd


def test_a_row_is_spelled_as_the_docs_show(tmp_path):
    with closing(CallStore(tmp_path)) as store:
        store.put(KEY, Completion("Answer: 42", "stop", 21, 4))
    with closing(sqlite3.connect(tmp_path / "calls.sqlite")) as db:
        ((row,),) = db.execute("SELECT reply FROM calls")
    assert row in (Path(__file__).parents[2] / "docs" / "formats.md").read_text().splitlines()


@pytest.mark.parametrize(
    ("version", "free"), [(1, None), (2, Completion("4", "stop", 0, 0, is_free=True))]
)
def test_the_sample_of_each_format_opens(tmp_path, version, free):
    shutil.copy(SAMPLE.with_name(f"calls-{version}.sqlite"), tmp_path / "calls.sqlite")
    with closing(CallStore(tmp_path / "merged")) as store:
        store.absorb(tmp_path)
        assert (store.get(KEY), store.get("free")) == (REPLY, free)
    with closing(CallStore(tmp_path)) as store:
        assert (store.get(KEY), store.get("free")) == (REPLY, free)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE meta SET value = 'e2cam-calls/9'", r"e2cam-calls/9.*Upgrade"),
        ("DROP TABLE meta", "not in the e2cam-calls format"),
    ],
)
def test_other_formats_are_refused(tmp_path, statement, message):
    edit_sample(tmp_path, statement)
    with pytest.raises(E2camError, match=message):
        CallStore(tmp_path)


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "calls.sqlite").write_text("not a database\n" * 100)
    with pytest.raises(E2camError, match=r"calls\.sqlite is damaged"):
        CallStore(tmp_path)


def test_a_damaged_reply_is_not_returned(tmp_path):
    edit_sample(tmp_path, """UPDATE calls SET reply = '{"text": "42"}'""")
    with closing(CallStore(tmp_path)) as store, pytest.raises(E2camError, match="damaged"):
        store.get(KEY)


def test_a_file_in_the_folders_place_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(E2camError, match="cache_dir"):
        CallStore(tmp_path / "file")


@pytest.mark.usefixtures("either_journal")
def test_a_reply_survives_kill_9(tmp_path):
    job = start_job(
        tmp_path, "store.put('k', Completion('kept', 'stop', 1, 1)); os.kill(os.getpid(), 9)"
    )
    job.communicate()
    assert job.returncode == -signal.SIGKILL
    with closing(CallStore(tmp_path)) as store:
        assert store.get("k").text == "kept"


@pytest.mark.usefixtures("either_journal")
def test_jobs_that_share_a_store_agree(tmp_path):
    code = (
        "for i in range(100): print(store.put(str(i), Completion(str(os.getpid()), 'stop', 1, 1)))"
    )
    jobs = [start_job(tmp_path, code) for _ in range(3)]
    outputs = {job.communicate()[0] for job in jobs}
    assert [job.returncode for job in jobs] == [0, 0, 0]
    assert len(outputs) == 1


def test_a_full_disk_is_named_once_and_loses_nothing(tmp_path):
    code = """
import asyncio, sys
from e2cam.runtime.concurrency import for_each
sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
reply = Completion('x' * 10_000, 'stop', 1, 1)
try:
    asyncio.run(for_each(map(str, range(100)), lambda key: store.save(key, reply), 4))
except Exception as error:
    print(repr(error))
"""
    (line,) = start_job(tmp_path, code).communicate()[0].splitlines()
    assert "E2camError" in line
    assert "disk is full" in line
    with closing(CallStore(tmp_path)) as store:
        assert store.get("0").text == "x" * 10_000


@pytest.mark.usefixtures("either_journal")
def test_absorbing_adds_what_is_missing_even_from_a_killed_job(tmp_path):
    shard = tmp_path / "shard #1?"
    code = "for i in range(900): store.put(str(i), Completion('theirs', 'stop', 1, 1))\nos._exit(9)"
    start_job(shard, code).communicate()
    with closing(CallStore(tmp_path)) as store:
        store.put("0", REPLY)
        assert (store.absorb(shard), store.absorb(shard)) == (899, 0)
        assert (store.get("0"), store.get("899").text) == (REPLY, "theirs")
        assert store.absorb(tmp_path) == 0


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE meta SET value = 'e2cam-calls/9'", "Upgrade"),
        ("UPDATE calls SET reply = '{}'", "damaged"),
        (None, "no call store"),
    ],
)
def test_a_store_that_cannot_be_absorbed_is_named(tmp_path, statement, message):
    if statement:
        edit_sample(tmp_path, statement)
    with closing(CallStore(tmp_path / "merged")) as store:
        with pytest.raises(E2camError, match=message) as caught:
            store.absorb(tmp_path)
        assert store.get(KEY) is None
    assert str(tmp_path / "calls.sqlite") in str(caught.value)


@pytest.mark.parametrize("either_journal", ["DELETE"], indirect=True)
def test_a_read_that_meets_a_lock_is_repeated_off_the_loop(tmp_path, either_journal):
    async def main(store, other_job):
        other_job.execute("BEGIN EXCLUSIVE")
        asyncio.get_running_loop().call_soon(other_job.commit)
        return await store.load(KEY)

    with closing(CallStore(tmp_path)) as store:
        store.put(KEY, REPLY)
        with closing(sqlite3.connect(tmp_path / "calls.sqlite")) as other_job:
            assert asyncio.run(main(store, other_job)) == REPLY


def test_saves_that_are_cancelled_are_still_written(tmp_path):
    async def main(store):
        saves = [asyncio.create_task(store.save(str(i), REPLY)) for i in range(1000)]
        await asyncio.sleep(0)
        for save in saves:
            save.cancel()

    with closing(CallStore(tmp_path)) as store:
        asyncio.run(main(store))
    with closing(CallStore(tmp_path)) as store:
        assert all(store.get(str(i)) == REPLY for i in range(1000))


def journal_on(file_system, folder, monkeypatch):
    """Uses the store as if `folder` were a mount of that kind, and says how it was written."""
    mounts = [("/", "ext4"), (f"{folder}-other", "ext4"), (str(folder.resolve()), file_system)]
    listed = [SimpleNamespace(mountpoint=place, fstype=kind) for place, kind in mounts]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: listed)
    with closing(CallStore(folder)) as store:
        asyncio.run(store.save(file_system, REPLY))
        assert asyncio.run(store.load(file_system)) == REPLY
        return "wal" if list(folder.glob("*-shm")) else "rollback"


@pytest.mark.parametrize("kind", ["nfs4", "lustre", "gpfs", "beegfs", "fuse.sshfs", "unheard-of"])
def test_a_network_file_system_gets_no_write_ahead_log(tmp_path, monkeypatch, kind):
    assert journal_on(kind, tmp_path, monkeypatch) == "rollback"


def test_a_store_leaves_its_log_for_good_once_it_is_used_over_the_network(tmp_path, monkeypatch):
    assert journal_on("xfs", tmp_path, monkeypatch) == "wal"
    assert journal_on("nfs", tmp_path, monkeypatch) == "rollback"
    assert journal_on("ext4", tmp_path, monkeypatch) == "rollback"
    with closing(CallStore(tmp_path)) as store:
        assert store.get("xfs") == store.get("nfs") == REPLY


def test_a_log_in_use_is_not_copied_over_the_network(tmp_path, monkeypatch):
    monkeypatch.setattr("e2cam.llm.store._LOCK_WAIT", 0.01)
    with closing(CallStore(tmp_path / "shard")) as shard:
        journal_on("ext4", tmp_path, monkeypatch)
        with closing(CallStore(tmp_path)):
            mount = SimpleNamespace(mountpoint=str(tmp_path.resolve()), fstype="nfs")
            monkeypatch.setattr("psutil.disk_partitions", lambda all: [mount])
            with pytest.raises(E2camError, match="Another job"):
                shard.absorb(tmp_path)
        assert shard.absorb(tmp_path) == 1


def test_a_log_in_use_is_not_joined_over_the_network(tmp_path, monkeypatch):
    monkeypatch.setattr("e2cam.llm.store._LOCK_WAIT", 0.01)
    journal_on("ext4", tmp_path, monkeypatch)
    with closing(CallStore(tmp_path)), pytest.raises(E2camError, match=r"Another job.*cache_dir"):
        journal_on("nfs", tmp_path, monkeypatch)
