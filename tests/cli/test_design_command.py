from pathlib import Path

import pytest
from outputs import calls

from e2cam.labeling.label_file import read_labels

WORLD = "llm=simulated dataset=synthetic dataset.size=8 limit=4"


@pytest.mark.parametrize("name", ["g_designer", "agent_prune", "arg_designer", "ofa_mas"])
def test_a_designer_is_fitted_once_and_reused(e2cam, name):
    design = f"design {WORLD} topology={name}"
    label = f"label {WORLD} topology={name} labeler.repetitions=1"
    promised, promised_with_labels = (calls(e2cam(c, "dry_run=true")) for c in (design, label))
    assert list(Path().iterdir()) == []
    sent = calls(e2cam(design, "out=kept"))
    assert 0 < sent <= promised

    output = e2cam(label, "llm.sampling.temperature=0.2", "out=reused")
    assert "Fitting" not in output
    assert sent + calls(output) <= promised_with_labels
    assert "Fitting" not in e2cam(label, "topology.path=kept", "cache_dir=other", "out=loaded")
    reused, loaded = ([x.graph_id for x in read_labels(Path(f))] for f in ("reused", "loaded"))
    assert reused == loaded


def test_other_inputs_get_another_fit(e2cam):
    changes = ("topology.seed=0", "topology.seed=1", "llm.world=1", "topology.agents=3", "limit=2")
    for change in changes:
        assert "Fitting" in e2cam(f"design {WORLD} topology=agent_prune", change)


def test_each_designer_of_a_sweep_has_its_own_folder(e2cam):
    e2cam(f"design {WORLD} topology=agent_prune -m topology.seed=0,1 out=kept")
    cards = sorted(Path("kept").rglob("designer.json"))
    assert [card.parent.name for card in cards] == ["topology.seed-0", "topology.seed-1"]


def test_a_folder_of_another_designer_is_refused(e2cam):
    e2cam(f"design {WORLD} topology=agent_prune out=kept")
    output = e2cam(f"label {WORLD} topology=g_designer topology.path=kept", status=1)
    assert "Use topology=agent_prune" in output
