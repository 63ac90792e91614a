"""Commands that write into a used folder move its other results to earlier/N."""

from pathlib import Path

import pytest

from e2cam.experiments.studies import throughput

WORLD = "llm=simulated dataset=synthetic topology=chain labeler.repetitions=1"
QUICK = "encoder._target_=explaining.Words ~encoder.name trainer.max_epochs=1 wandb.mode=disabled"


@pytest.fixture
def assert_sets_aside(e2cam):
    def check(first, second, *names):
        e2cam(first, "out=out")
        before = {name: Path("out", name).read_bytes() for name in names}
        assert "earlier" not in e2cam(first, "out=out")
        assert "now in out/earlier/1" in e2cam(second, "out=out")
        assert {name: Path("out/earlier/1", name).read_bytes() for name in names} == before
        assert Path("out", names[0]).read_bytes() != before[names[0]]

    return check


def test_grades(assert_sets_aside):
    for answer in (2, 3):
        Path(f"{answer}.csv").write_text(f"question,answer,reply\n1+1?,2,Answer: {answer}\n")
    assert_sets_aside("grade dataset.path=2.csv", "grade dataset.path=3.csv", "grades.jsonl")


def test_agreement(e2cam, assert_sets_aside):
    e2cam(f"label {WORLD} limit=2 out=l")
    command = "agreement labels=[l,l]"
    assert_sets_aside(command, f"{command} budget=E50+N40", "agreement.csv", "agreement.yaml")


@pytest.mark.slow
def test_a_trainings_held_out_scores_and_a_sweeps_comparison(e2cam, assert_sets_aside):
    e2cam(f"label {WORLD} limit=3 out=l")
    for limit in (6, 9):
        e2cam(f"label {WORLD} limit={limit} out=l{limit}")
    command = f"train labels=l {QUICK}"
    assert_sets_aside(f"{command} test_labels=l6", f"{command} test_labels=l9", "scores.csv")
    e2cam(f"{command} -m seed=0 out=s")
    before = Path("s/comparison.csv").read_bytes()
    e2cam(f"{command} -m seed=0 test_labels=l9 out=s")
    assert Path("s/earlier/1/comparison.csv").read_bytes() == before


def test_a_benchmarks_rows(e2cam, monkeypatch):
    monkeypatch.setattr(throughput, "rows", lambda tasks: [{"tasks": tasks}])
    for tasks in (1, 2):
        e2cam(f"bench tasks={tasks} out=out")
    assert Path("out/earlier/1/throughput.csv").read_text().split() == ["tasks", "1"]
    assert "tasks: 1" in Path("out/earlier/1/bench.yaml").read_text()


def test_packs_neither_replace_each_other_nor_collide_in_a_sweep(e2cam):
    table = "reproduce table=cam_importance llm=simulated datasets=synthetic_code limit=1"
    e2cam(f"{table} table.pipelines=compact labeler.search=group wandb.mode=disabled out=a")
    Path("b").symlink_to("a")
    e2cam("pack -m results=a,b out=swept")
    assert len(list(Path("swept").glob("results-*/table.zip"))) == 2
    e2cam("pack results=a out=out")
    before = Path("out/table.zip").read_bytes()
    e2cam("pack results=b out=out")
    assert Path("out/earlier/1/table.zip").read_bytes() == before
