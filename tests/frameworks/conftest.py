import pytest
from talk import NO_TRACING


@pytest.fixture(autouse=True)
def _no_tracing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in NO_TRACING.items():
        monkeypatch.setenv(name, value)
