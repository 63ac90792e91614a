"""The tables as a new user runs them: from their defaults, with no data set on the machine."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from loopback import LoopbackServer
from outputs import rows

from e2cam.io.bundled import CONF, EXAMPLES
from e2cam.tasks.datasets import pinned
from e2cam.tasks.datasets.benchmarks import load_benchmark

TABLES = sorted(path.stem for path in (CONF / "table").glob("[ec]*_*.yaml"))  # the papers' twelve
E2 = {"mmlu", "gsm8k", "multiarith", "svamp", "aqua", "humaneval", "mean"}
# The column that a table varies, its number of values, and the rows that have a published figure.
SHAPES = {
    "e2_main": ("topology", 7, 5),
    "e2_scale": ("agents", 5, 4),
    "e2_ablation": ("pruner", 10, 0),
    "e2_handcrafted": ("topology", 5, 6),
    "e2_budgets": ("budget", 15, 4),
    "e2_redundancy": ("budget", 16, 0),
}


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """One for a process, which keeps the data sets that it has read and downloads none twice."""
    load_benchmark.cache_clear()  # of what other tests have read from E2CAM_DATA_DIR
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def hosts(data_dir, home, monkeypatch):
    """Every download goes to loopback, which finds a file by the end of its URL."""

    class Files(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.rpartition("/")[2].casefold()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(next(p for p in files if p.name.casefold() == name).read_bytes())

        def log_message(self, *words):
            pass

    def from_loopback(url, timeout):
        local = f"http://127.0.0.1:{server.server_port}/{url.partition('://')[2]}"
        return build_opener(ProxyHandler({})).open(local, timeout=timeout)

    files = sorted(data_dir.rglob("*"))
    monkeypatch.delenv("E2CAM_DATA_DIR")
    monkeypatch.setattr(pinned, "user_cache_path", lambda name: home / name)
    monkeypatch.setattr(pinned, "urlopen", from_loopback)
    with HTTPServer(("127.0.0.1", 0), Files) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield
        server.shutdown()


def assert_whole(folder, column, values, published):
    found = rows(folder / "results.csv")
    assert len({row[column] for row in found}) == values
    assert sum(bool(row["paper_accuracy"] or row["paper_delta"]) for row in found) == published
    for row in found:
        assert (row["llm"], row["failed"]) == ("simulated/1/world-0", "0")
        assert row["n"] == ("12" if row["dataset"] == "mean" else "2")
        assert float(row["delta_low"]) <= float(row["delta"]) <= float(row["delta_high"])
    assert any(row["pruner"] == "random" for row in found)
    assert "are simulated" in (folder / "table.md").read_text()
    assert "simulated/1/world-0" in (folder / "table.tex").read_text()
    assert [len(list(folder.glob(f"*.{kind}"))) for kind in ("png", "pdf")] == [1, 1]


@pytest.mark.slow
@pytest.mark.usefixtures("hosts")
@pytest.mark.parametrize("table", TABLES)
def test_a_table_runs_from_its_defaults(e2cam, home, monkeypatch, table):
    monkeypatch.chdir(home)  # the tables share their stages, as they do for a user
    output = e2cam(f"reproduce table={table} llm=simulated limit=2")
    (folder,) = Path("runs").glob(f"**/{table}*/")
    datasets = {row["dataset"] for row in rows(folder / "results.csv")}
    assert any((home / "e2cam").rglob("HumanEval.jsonl.gz"))
    if table.startswith("e2"):
        assert datasets == E2
        assert_whole(folder, *SHAPES[table])
        return
    assert {"humaneval", "mbpp"} & datasets
    for text in (output, (folder / "table.md").read_text().replace("\\", "")):
        assert all(fix in text for fix in ("paths.codecontests=FILE", "codereval_command"))


def test_any_data_set_can_come_from_a_file(e2cam):
    tests = {"input": ["1"], "output": ["2"]}
    problems = [{"name": n, "description": f"Add one, {n}.", "public_tests": tests} for n in "ab"]
    Path("own.json").write_text(json.dumps(problems))
    command = "reproduce table=cam_importance table.pipelines=compact llm=simulated limit=1 out=t"
    paths = ("paths.codecontests=own.json", f"paths.mbpp={EXAMPLES / 'code.jsonl'}")
    e2cam(command, "datasets=[mbpp,codecontests]", *paths)
    assert {row["dataset"] for row in rows("t/results.csv")} == {"mbpp-code", "codecontests-own"}


@pytest.mark.parametrize(
    ("words", "fix"),
    [
        ("datasets=codecontests", "paths.codecontests=FILE"),
        ("datasets=[synthetic_code,mbpp] paths.mbpp=absent.jsonl", "absent.jsonl"),
    ],
)
def test_data_sets_are_checked_before_the_first_call(e2cam, monkeypatch, words, fix):
    monkeypatch.delenv("E2CAM_DATA_DIR", raising=False)
    with LoopbackServer() as server:
        llm = f"llm=server llm.base_url={server.url} llm.model={server.model}"
        assert fix in e2cam(f"reproduce table=cam_repair {llm} {words}", status=1)
    assert server.requests == []
