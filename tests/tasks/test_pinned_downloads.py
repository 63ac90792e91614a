import gzip
import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from e2cam.errors import E2camError
from e2cam.io.downloads import PinnedFile, fetch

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
        monkeypatch.setattr("e2cam.io.downloads.sleep", server.waits.append)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def file(server):
    url = f"http://127.0.0.1:{server.server_port}/rows.txt"
    return PinnedFile("rows.txt", url, hashlib.sha256(CONTENT).hexdigest())


def test_a_file_is_downloaded_once(file, server, tmp_path):
    assert [fetch(file, None, tmp_path) for _ in range(2)] == [CONTENT, CONTENT]
    assert server.requests == 1


def test_a_plain_download_is_kept_gzipped_and_checked_by_its_content(file, server, tmp_path):
    file, stored = replace(file, gzipped=True), tmp_path / file.path
    assert fetch(file, None, tmp_path) == gzip.decompress(stored.read_bytes()) == CONTENT
    assert fetch(file, tmp_path, tmp_path / "other") == CONTENT
    assert server.requests == 1
    stored.write_bytes(stored.read_bytes()[:-3])
    with pytest.raises(E2camError, match="differs from the pinned file"):
        fetch(file, tmp_path)


def test_a_download_outlasts_a_rate_limit_an_outage_and_a_broken_line(file, server, tmp_path):
    server.first = [(200, b"one"), (503, None), (429, None)]
    assert fetch(file, None, tmp_path) == CONTENT
    assert server.waits == [7, 4, 15]


@pytest.mark.parametrize(("status", "requests"), [(404, 1), (503, 6)])
def test_a_download_gives_up(status, requests, file, server, tmp_path):
    server.status = status
    with pytest.raises(E2camError, match=str(status)):
        fetch(file, None, tmp_path)
    assert server.requests == requests


def test_a_damaged_cache_is_replaced(file, tmp_path):
    (tmp_path / file.path).write_bytes(b"one")
    assert fetch(file, None, tmp_path) == (tmp_path / file.path).read_bytes() == CONTENT


@pytest.mark.parametrize(("status", "body"), [(404, CONTENT), (200, b"one"), (200, CONTENT[::-1])])
def test_a_bad_download_is_refused_and_not_kept(status, body, file, server, tmp_path):
    server.status, server.body = status, body
    with pytest.raises(E2camError, match="E2CAM_DATA_DIR"):
        fetch(file, None, tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_the_data_folder_comes_first(file, server, tmp_path):
    (tmp_path / file.path).write_bytes(CONTENT)
    assert fetch(file, tmp_path, tmp_path / "cache") == CONTENT
    assert server.requests == 0


def test_a_file_that_the_data_folder_lacks_is_downloaded(file, tmp_path):
    assert fetch(file, tmp_path, tmp_path / "cache") == CONTENT


def test_a_wrong_data_folder_is_refused(file, tmp_path):
    (tmp_path / file.path).write_bytes(b"edited")
    with pytest.raises(E2camError, match="differs from the pinned file"):
        fetch(file, tmp_path, tmp_path / "cache")
    with pytest.raises(E2camError, match="not a folder"):
        fetch(file, tmp_path / "absent", tmp_path / "cache")
