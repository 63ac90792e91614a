import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
from nbclient import NotebookClient

from e2cam.cli.main import main

pytestmark = pytest.mark.slow
FOLDER = Path(__file__).parents[1] / "notebooks"
USES_THE_API = FOLDER / "2_train_and_inspect.ipynb"


def test_the_api_works_in_a_real_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(USES_THE_API, as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)


@pytest.mark.parametrize(
    "path", sorted({*FOLDER.glob("*.ipynb")} - {USES_THE_API}), ids=lambda path: path.stem
)
def test_a_notebook_of_commands_runs_and_draws_a_figure(path, tmp_path, monkeypatch):
    """Its cells and commands run in this process, since each new one would import torch again."""
    run, drawn, names = subprocess.run, [], {}

    def run_here(words, *args, **options):
        if words[:3] != [sys.executable, "-m", "e2cam"]:
            return run(words, *args, **options)
        return main(words[3:])

    def show():
        plt.savefig("figure.png")
        drawn.extend(axes.has_data() for axes in plt.gcf().axes)
        plt.close()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(subprocess, "run", run_here)
    monkeypatch.setattr(plt, "show", show)
    plt.switch_backend("agg")
    for cell in nbformat.read(path, as_version=4).cells:
        if cell.cell_type == "code":
            exec(cell.source, names)
    assert set(drawn) == {True}
