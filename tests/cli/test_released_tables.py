"""stages-1.zip holds four tables as e30dde7 left them, less their figures and weights."""

import json
import shutil
from pathlib import Path
from zipfile import ZipFile

import pytest
from outputs import rows

from e2cam.experiments.tables.manifest import Manifest

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture(autouse=True)
def released(e2cam):
    with ZipFile(SAMPLES / "stages-1.zip") as sample:
        sample.extractall()


def figures(file, like):
    """Intervals have a new method since, and are left out."""
    keys = [key for key in rows(like)[0] if not key.endswith(("_low", "_high"))]
    return [{key: row[key] for key in keys} for row in rows(file)]


@pytest.mark.parametrize("table", ["e2_main", "cam_interactions", "cam_hybrid", "cam_amortized"])
def test_a_released_table_is_packed_and_rebuilt_with_its_figures(e2cam, table):
    stages = json.loads(Path(table, "stages.json").read_text())
    e2cam(f"pack results={table}")
    shutil.rmtree("runs")
    e2cam(f"rebuild pack={table}/table.zip out=copy")
    for old in Path(table).glob("*.csv"):
        assert figures(Path("copy", old.name), old) == figures(old, old)
    assert "are simulated" in Path("copy/table.md").read_text()
    for folder in stages["labels"]:
        assert Path(folder.replace("runs", "copy"), "labels.jsonl").exists()
    assert list(Path("copy/calls/designers").glob("*/designer.json"))


def test_the_first_releases_stages_open_with_the_warnings_of_their_table():
    stages = Path(shutil.copy(SAMPLES / "stages-1.json", "e2_main/stages.json"))
    with Path("e2_main/table.md").open("a") as table:
        table.write("\ngsm8k-a\\|b has no gold answers, so what is headed accuracy is agreement.\n")
    manifest = Manifest.parse(stages.read_bytes(), stages)
    assert [cell.setting.agents for cell in manifest.evaluations] == [1, 1, 5, 5]
    assert [note[:25] for note in manifest.notes] == ["gsm8k-a|b has no gold ans"]


def test_a_released_table_without_its_config_names_what_is_missing(e2cam):
    Path("e2_main/reproduce.yaml").unlink()
    assert "Cannot read e2_main/reproduce.yaml" in e2cam("pack results=e2_main", status=1)
