import pytest
from loopback import MODEL


@pytest.fixture(autouse=True)
def _environment(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "the-upstream-key")
    monkeypatch.setenv("OPENAI_MODEL", MODEL)
    monkeypatch.delenv("E2CAM_SERVE_KEY", raising=False)
