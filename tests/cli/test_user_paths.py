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
