from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["my tasks (2)", "données été", "lr=0.1, Ann's"])
def test_a_path_needs_no_quoting_beyond_the_shells(e2cam, name):
    Path(name).mkdir()
    tasks, team = Path(name, f"{name}.csv"), Path(name, f"{name}.yaml")
    tasks.write_text("question,answer,reply\nWhat is 1 + 1?,2,Answer: 2\n")
    team.write_text("nodes: [{id: 1, role: Critic}]")
    assert "1 of 1 replies" in e2cam("grade", f"dataset.path={tasks}", f"out={name}/grades")
    paths = (f"dataset.path={tasks}", f"topology.path={team}", f"out={name}/labels")
    e2cam("label llm=simulated dataset=file topology=file labeler.repetitions=1", *paths)
    assert Path(name, "grades/grades.jsonl").exists()
    assert Path(name, "labels/labels.jsonl").exists()


@pytest.mark.parametrize("name", ["2024.10", "1e3", "true", "a, b"])
def test_a_path_is_no_number_and_no_sweep(e2cam, name):
    Path(f"{name}0").write_text("question,answer,reply\nWhat is 1 + 1?,2,Answer: 2\n")
    e2cam("grade", f"dataset.path={name}0", f"out={name}")
    assert Path(name, "grades.jsonl").exists()
