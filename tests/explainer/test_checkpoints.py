import io
import math
import os
from pathlib import Path

import pytest
import safetensors.torch
import torch

from e2cam.errors import E2camError
from e2cam.explainer.checkpoint import FORMAT, Checkpoints

SAMPLES = Path(__file__).parents[1] / "samples"


def test_what_version_1_held_survives_in_safetensors(tmp_path):
    old = torch.load(SAMPLES / "explainer-1" / "last.ckpt", weights_only=True)
    checkpoints = Checkpoints()
    checkpoints.save_checkpoint(old | {"best": {"val/loss": math.inf}}, tmp_path / "last.ckpt")
    new = checkpoints.load_checkpoint(tmp_path / "last.ckpt")
    assert safetensors.torch.load_file(tmp_path / "last.ckpt")
    assert new["best"] == {"val/loss": math.inf}
    (ours,), (theirs,) = new["optimizer_states"], old["optimizer_states"]
    torch.testing.assert_close(ours["state"], theirs["state"], rtol=0, atol=0)
    torch.testing.assert_close(new["state_dict"], dict(old["state_dict"]), rtol=0, atol=0)
    assert (ours["param_groups"], new["loops"]) == (theirs["param_groups"], old["loops"])


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"format": "e2cam-checkpoint/1", "best": MakesAFolder()}, tmp_path / "last.ckpt")
    with pytest.raises(E2camError, match="damaged"):
        Checkpoints().load_checkpoint(tmp_path / "last.ckpt")
    assert not (tmp_path / "ran").exists()


def pickled(value):
    torch.save(value, buffer := io.BytesIO())
    return buffer.getvalue()


def with_header(**header):
    return safetensors.torch.save({"0": torch.zeros(9)}, header)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_header(format="e2cam-checkpoint/3"), "e2cam-checkpoint/3.*Upgrade"),
        (with_header(format=FORMAT, state='{"dict": []}'), "damaged"),
        (with_header(format=FORMAT, state='{"tensor": "absent"}'), "damaged"),
        (with_header(format=FORMAT, state="[" * 10**4), "damaged"),
        (with_header(format=FORMAT)[:-4], "damaged"),
        (pickled([1]), "damaged"),
        (b"", "damaged"),
    ],
    ids=range(7),
)
def test_a_newer_or_damaged_checkpoint_is_refused(content, message, tmp_path):
    (tmp_path / "last.ckpt").write_bytes(content)
    with pytest.raises(E2camError, match=message):
        Checkpoints().load_checkpoint(tmp_path / "last.ckpt")
