from pathlib import Path

import pytest
import yaml
from hydra._internal.hydra import Hydra
from offline_wandb import offline_runs
from outputs import rows

from e2cam.io.bundled import CONF
from e2cam.workflows.command import Result, settings_class

WORLD = "llm=simulated dataset=synthetic topology=random"
TRAIN = "train labels=labels trainer.max_epochs=2 model.width=8"
EXPLAINER_FILES = {"explainer.json", "explainer.safetensors"}


@pytest.mark.slow
def test_a_budget_sweep_gives_one_grouped_run_for_each_budget(e2cam):
    e2cam(f"label {WORLD} limit=4 out=labels")
    e2cam(TRAIN, "wandb.mode=disabled", "out=model")
    e2cam(f"evaluate -m budget=E25+N20,E25+N40 explainer=model {WORLD} limit=6 out=sweep")
    runs = {}
    for folder in Path("sweep").glob("budget-*"):
        (run,) = offline_runs(folder)
        runs[run.config["budget"]] = run
        assert (run.config["llm"]["name"], run.config["limit"], run.finished) == (
            "simulated",
            6,
            True,
        )
        for row in rows(folder / "results.csv"):
            assert row["budget"] == run.config["budget"]
            for key in ("accuracy", "tokens_saved", "delta_low"):
                logged = run.metrics[f"{row['pruner']}/{key}"]
                assert logged == pytest.approx(float(row[key]), abs=1e-3)
        assert (run.metrics["results._type"], run.metrics["results.nrows"]) == ("table-file", 7)
        assert run.metrics["accuracy_vs_tokens._type"] == "image-file"
        assert run.artifacts["explainer"] == EXPLAINER_FILES
    soft, hard = runs["E25+N20"], runs["E25+N40"]
    assert (soft.id != hard.id, soft.group) == (True, hard.group)
    assert soft.group.startswith("evaluate-")
    assert hard.metrics["explainer/tokens_saved"] > soft.metrics["explainer/tokens_saved"]
    assert (hard.metrics["budget/edges_removed"], hard.metrics["budget/agents_removed"]) == (25, 40)
    assert {row["budget"] for row in rows("sweep/curve.csv")} == set(runs)
    assert all(f"| {budget} | explainer |" in Path("sweep/curve.md").read_text() for budget in runs)
    assert all(Path("sweep", f"curve.{kind}").exists() for kind in ("tex", "png", "pdf"))


def test_a_training_sweep_gives_one_grouped_run_for_each_job(e2cam):
    e2cam(f"label {WORLD} limit=4 out=labels")
    e2cam(TRAIN, "-m", "seed=0,1", "wandb.group=mine", "out=sweep")
    runs = offline_runs("sweep")
    assert sorted((run.config["seed"], run.group) for run in runs) == [(0, "mine"), (1, "mine")]
    assert all(run.artifacts["explainer"] == EXPLAINER_FILES for run in runs)
    assert len({run.metrics["best/val/loss"] for run in runs}) == 2


def test_the_sweeps_file_names_real_settings_and_a_logged_metric(e2cam):
    sweep = yaml.safe_load((CONF / "wandb_sweep.yaml").read_text())
    values = {
        key: spec.get("value") or spec.get("min") or spec["values"][0]
        for key, spec in sweep["parameters"].items()
    }
    e2cam(f"label {WORLD} limit=3", f"out={values['labels']}")
    e2cam("train trainer.max_epochs=1 out=m", *(f"{key}={value}" for key, value in values.items()))
    assert offline_runs("m")[0].metrics[sweep["metric"]["name"]] > 0
    assert (CONF.parent / sweep["program"]).exists()


def test_jobs_are_named_by_what_was_swept_and_two_sweeps_never_share_one(e2cam):
    sweep = f"label -m seed=0,1 {WORLD} limit=1 labeler.repetitions=1 out=s"
    e2cam(sweep, "dry_run=true")
    assert not Path("s").exists()
    for _ in range(2):
        e2cam(sweep)
        assert sorted(f.parent.name for f in Path("s").glob("*/labels.jsonl")) == [
            "seed-0",
            "seed-1",
        ]
    e2cam(sweep, "llm.world=2")
    assert len(list(Path("s").glob("seed-*/labels.jsonl"))) == 4


def test_each_demo_of_a_sweep_keeps_its_steps_in_its_own_folder(e2cam, monkeypatch):
    def step(command, overrides, out, **given):
        folders.append(settings_class("agreement")(labels="x", out=out).folder(command))
        return Result(folders[-1])

    folders = []
    monkeypatch.setattr("e2cam.experiments.demo.run_composed", step)
    e2cam("demo -m llm=simulated seed=0,1 out=d")
    steps = ("labels", "explainer", "evaluation", "")
    assert folders == [Path("d", job, name) for job in ("seed-0", "seed-1") for name in steps]


def test_another_sweeper_gets_each_jobs_value_and_its_keys_name_the_folders(e2cam, monkeypatch):
    Path("conf/hydra/sweeper").mkdir(parents=True)
    Path("conf/hydra/sweeper/own.yaml").write_text("defaults: [basic]\nparams: {++seed: '0,1'}\n")
    runs, sweep = [], Hydra.multirun
    monkeypatch.setattr(Hydra, "multirun", lambda *arguments: runs.extend(*sweep(*arguments)))
    e2cam(f"label -m hydra/sweeper=own {WORLD} limit=1 labeler.repetitions=1 out=s")
    assert [run.return_value.labelled for run in runs] == [1, 1]
    assert sorted(folder.name for folder in Path("s").iterdir()) == ["seed-0", "seed-1"]
