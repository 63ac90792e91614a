import subprocess
import sys
from pathlib import Path

import pytest

from e2cam.io import limits

TESTS = Path(__file__).parent


@pytest.mark.slow
def test_past_a_limit_comes_a_refusal_in_little_memory_and_time(tmp_path):
    words = [sys.executable, TESTS / "past_limits.py", tmp_path]
    run = subprocess.run(words, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_the_docs_state_every_limit():
    page = (TESTS.parent / "docs" / "limits.md").read_text()
    stated = [limit for limit in vars(limits).values() if isinstance(limit, limits.Limit)]
    assert [limit for limit in stated if f"| {limit} |" not in page] == []
