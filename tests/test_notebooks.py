import asyncio
import sys
from pathlib import Path
from types import ModuleType

import matplotlib.pyplot as plt
import nbformat
import pytest

ROOT = Path(__file__).parents[1]
NOTEBOOKS = pytest.mark.parametrize(
    "path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)


@NOTEBOOKS
def test_a_notebook_ships_with_its_figure_and_no_error(path):
    cells = nbformat.read(path, as_version=4).cells
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert "error" not in {output.output_type for output in outputs}


@pytest.mark.slow
@NOTEBOOKS
def test_a_notebook_runs_and_draws_a_figure(path, tmp_path, monkeypatch):
    """In this process and under a running loop, since a kernel would import torch again."""
    drawn, main = [], ModuleType("__main__")

    def show():
        plt.savefig("figure.png")
        drawn.extend(axes.has_data() for axes in plt.gcf().axes)
        plt.close()

    async def run_cells():
        for cell in nbformat.read(path, as_version=4).cells:
            if cell.cell_type == "code":
                exec(cell.source, vars(main))

    (tmp_path / "data").symlink_to(ROOT / "data")
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path / "notebooks")
    monkeypatch.setitem(sys.modules, "__main__", main)
    monkeypatch.setattr(plt, "show", show)
    plt.switch_backend("agg")
    asyncio.run(run_cells())
    assert set(drawn) == {True}
