import pytest

from e2cam.cli.main import main


@pytest.fixture
def e2cam(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, checks its exit status, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, *words, status=0):
        try:
            main([*line.split(), *words])
            code = 0
        except SystemExit as stop:
            code = stop.code
        output = "".join(capsys.readouterr())
        assert code == status, output
        return output

    return run
