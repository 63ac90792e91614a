import gc
import logging
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(
    WANDB_MODE="offline",
    WANDB_ERROR_REPORTING="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    DO_NOT_TRACK="1",
    VLLM_NO_USAGE_STATS="1",
)
# With torch loaded, the collector would walk a million objects again and again.
gc.set_threshold(50_000, 20, 100)
# A shell starts background jobs with Ctrl-C ignored, and tests that send it would then hang.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_DATA_DIR = os.environ.get("E2CAM_DATA_DIR")
DATA_DIR = Path(_DATA_DIR).resolve() if _DATA_DIR else None
if DATA_DIR:  # tests change their working directory
    os.environ["E2CAM_DATA_DIR"] = str(DATA_DIR)


def pytest_collection_modifyitems(items):
    """The longest tests lie beside this file. Were they last, one worker would idle meanwhile."""
    items.sort(key=lambda item: item.path.parent != Path(__file__).parent)


@pytest.fixture(scope="session", autouse=True)
def _wandb_stays_out_of_home(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("wandb"))
    os.environ.update(WANDB_DATA_DIR=folder, WANDB_CACHE_DIR=folder)


@pytest.fixture(scope="session")
def data_dir():
    if DATA_DIR is None or not DATA_DIR.is_dir():
        pytest.skip("needs the benchmark files: set E2CAM_DATA_DIR")
    return DATA_DIR


@pytest.fixture(scope="session")
def recorded_dir(data_dir):
    folder = data_dir.parent / "recorded"
    if not folder.is_dir():
        pytest.skip("needs the recorded replies in a folder 'recorded' beside E2CAM_DATA_DIR")
    return folder


@pytest.fixture
def warnings(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("e2cam"), "propagate", True)
    return lambda: [
        record.getMessage() for record in caplog.records if record.levelno > logging.INFO
    ]
