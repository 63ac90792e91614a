import subprocess
import sys
from dataclasses import asdict

import pytest
from pydantic import TypeAdapter

from e2cam.designers.options import OPTIONS, GDesignerOptions, OfaMasOptions
from e2cam.errors import E2camError


@pytest.mark.parametrize("kind", OPTIONS.values())
def test_a_whole_share_changes_nothing_and_a_tiny_one_stays_valid(kind):
    assert kind().shortened(1) == kind()
    shortest = kind().shortened(1e-9)
    assert TypeAdapter(kind).validate_python(asdict(shortest)) == shortest != kind()


def test_shortening_cuts_the_training_and_leaves_off_what_is_off():
    assert GDesignerOptions(steps=10).shortened(0.2) == GDesignerOptions(steps=2)
    short = OfaMasOptions(synthetic_graphs=800, written_pairs=0).shortened(0.2)
    assert (short.synthetic_graphs, short.written_pairs) == (160, 0)


@pytest.mark.parametrize("bad", [{"agents": 1}, {"steps": 0}, {"tau": 0}, {"variant": "code"}])
def test_bad_values_are_refused(bad):
    with pytest.raises(E2camError, match=min(bad)):
        GDesignerOptions(**bad)


def test_options_and_the_simulator_import_no_torch():
    modules = "e2cam.designers.options, e2cam.simulation.backend"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
