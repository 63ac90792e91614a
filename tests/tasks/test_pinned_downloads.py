import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from e2cam.errors import E2camError
from e2cam.tasks.datasets import pinned
from e2cam.tasks.datasets.pinned import PinnedFile, read_pinned

CONTENT = b"one\ntwo\n"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        status, body = self.server.first.pop() if self.server.first else (None, None)
        self.send_response(status or self.server.status)
        if status == 429:
            self.send_header("Retry-After", "7")
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(body or self.server.body)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.body = 0, 200, CONTENT
        server.first, server.waits = [], []
        monkeypatch.setattr(pinned, "sleep", server.waits.append)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def cache(server, tmp_path, monkeypatch):
    url = f"http://127.0.0.1:{server.server_port}/rows.txt"
    for path in ("rows.txt", "rows.gz"):
        file = PinnedFile(path, hashlib.sha256(CONTENT).hexdigest(), url)
        monkeypatch.setitem(pinned.PINNED, path, file)
    monkeypatch.delenv("E2CAM_DATA_DIR", raising=False)
    monkeypatch.setattr(pinned, "user_cache_path", lambda name: tmp_path / name)
    (folder := tmp_path / "e2cam" / "datasets").mkdir(parents=True)
    return folder


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("E2CAM_DATA_DIR", str(tmp_path))
    return tmp_path


def test_a_file_is_downloaded_once(server):
    assert [read_pinned("rows.txt") for _ in range(2)] == [CONTENT, CONTENT]
    assert server.requests == 1


def test_a_plain_download_is_kept_gzipped_and_checked_by_its_content(server, cache, own_folder):
    assert read_pinned("rows.gz") == gzip.decompress((cache / "rows.gz").read_bytes()) == CONTENT
    stored = (cache / "rows.gz").rename(own_folder / "rows.gz")
    assert read_pinned("rows.gz") == CONTENT
    assert server.requests == 1
    stored.write_bytes(stored.read_bytes()[:-3])
    with pytest.raises(E2camError, match="differs from the pinned file"):
        read_pinned("rows.gz")


def test_a_download_outlasts_a_rate_limit_an_outage_and_a_broken_line(server):
    server.first = [(200, b"one"), (503, None), (429, None)]
    assert read_pinned("rows.txt") == CONTENT
    assert server.waits == [7, 4, 15]


@pytest.mark.parametrize(("status", "requests"), [(404, 1), (503, 6)])
def test_a_download_gives_up(status, requests, server):
    server.status = status
    with pytest.raises(E2camError, match=str(status)):
        read_pinned("rows.txt")
    assert server.requests == requests


def test_a_damaged_cache_is_replaced(cache):
    (cache / "rows.txt").write_bytes(b"one")
    assert read_pinned("rows.txt") == (cache / "rows.txt").read_bytes() == CONTENT


@pytest.mark.parametrize(("status", "body"), [(404, CONTENT), (200, b"one"), (200, CONTENT[::-1])])
def test_a_bad_download_is_refused_and_not_kept(status, body, server, cache):
    server.status, server.body = status, body
    with pytest.raises(E2camError, match="E2CAM_DATA_DIR"):
        read_pinned("rows.txt")
    assert list(cache.iterdir()) == []


def test_the_data_folder_comes_first(server, own_folder):
    (own_folder / "rows.txt").write_bytes(CONTENT)
    assert read_pinned("rows.txt") == CONTENT
    assert server.requests == 0


def test_a_file_that_the_data_folder_lacks_is_downloaded(own_folder):
    assert read_pinned("rows.txt") == CONTENT


def test_a_wrong_data_folder_is_refused(own_folder, monkeypatch):
    (own_folder / "rows.txt").write_bytes(b"edited")
    with pytest.raises(E2camError, match="differs from the pinned file"):
        read_pinned("rows.txt")
    monkeypatch.setenv("E2CAM_DATA_DIR", str(own_folder / "absent"))
    with pytest.raises(E2camError, match="not a folder"):
        read_pinned("rows.txt")
