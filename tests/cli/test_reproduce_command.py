import json
from pathlib import Path

import pytest
from loopback import LoopbackServer, error
from outputs import calls, rows

from e2cam.labeling.label_file import read_labels

SMALL = "llm=simulated limit=2 repeats=1 model.width=8 wandb.mode=disabled"
SYNTHETIC = f"reproduce {SMALL} datasets=synthetic"


def stages(folder):
    return json.loads(Path(folder, "stages.json").read_text())


@pytest.mark.slow
def test_stages_are_reused_until_their_inputs_change(e2cam):
    tables = f"{SYNTHETIC} limit=4"  # on fewer graphs, the ablations may derive equal utilities
    main = f"{tables} table=e2_main table.topologies=[g_designer,chain]"
    promised = calls(e2cam(main, "dry_run=true"))
    assert list(Path().iterdir()) == []
    assert 0 < calls(e2cam(main, "out=first")) <= promised
    assert {row["paper_accuracy"] for row in rows("first/results.csv")} == {""}

    assert calls(e2cam(main, "dry_run=true")) == 0
    again = e2cam(main, "out=again")
    assert all(text not in again for text in ("Fitting", "Validation"))
    assert "The store answered 0" in again
    assert rows("again/results.csv") == rows("first/results.csv")

    e2cam(f"{tables} table=e2_ablation training_seeds=2 out=ablation")
    first, ablation = stages("first"), stages("ablation")
    assert ablation["labels"] == first["labels"]
    assert ablation["explainers"]["explainer"][:1] == first["explainers"]["explainer"]
    assert len({path for paths in ablation["explainers"].values() for path in paths}) == 8
    assert [row["training_seeds"] for row in rows("ablation/results.csv")] == list("1222221111")

    hotter = e2cam(main, "llm.sampling.temperature=0.5", "out=hotter")
    assert calls(hotter) > 0
    assert stages("hotter")["explainers"] == first["explainers"]
    assert stages("hotter")["evaluations"] != first["evaluations"]


def test_the_explainer_learns_only_from_five_agent_graphs(e2cam):
    e2cam(f"{SYNTHETIC} table=e2_scale table.agents=[4,8] out=t")
    labels = [label for folder in stages("t")["labels"] for label in read_labels(Path(folder))]
    sizes = [(label.conditions.labeler, len(label.nodes)) for label in labels]
    assert sizes == [("paper", 5)] * 2 + [("fast", 5)] * 2
    unpruned = [row for row in rows("t/results.csv") if row["pruner"] == "none"]
    assert [float(row["agents_kept"]) for row in unpruned] == [4, 8]


def test_baselines_run_on_the_same_tasks_as_the_teams(e2cam):
    table = "table=e2_redundancy table.topologies=chain table.budgets=E50+N0 table.baselines=direct"
    e2cam(f"{SYNTHETIC} {table} table.test_limit=1 out=t")
    sizes = {(row["topology"], row["n"]) for row in rows("t/results.csv")}
    assert sizes == {("direct", "1"), ("chain", "1")}


def test_with_equal_splits_only_the_test_tasks_are_limited(e2cam):
    table = "table=e2_handcrafted table.topologies=chain table.splits=[test,test]"
    e2cam(f"{SYNTHETIC} {table} table.test_limit=1 out=t")
    assert {row["n"] for row in rows("t/results.csv")} == {"1"}
    assert {len(read_labels(path.parent)) for path in Path().rglob("labels.jsonl")} == {2}


def test_a_table_says_where_its_accuracy_is_only_agreement(e2cam):
    Path("own.csv").write_text("question\n" + "".join(f"What is {n} + 2?\n" for n in range(8)))
    table = "table=e2_redundancy table.topologies=chain table.budgets=E50+N0"
    with LoopbackServer(lambda body: "Answer: 4") as server:
        served = f"llm=server llm.base_url={server.url} llm.model={server.model}"
        e2cam(f"reproduce {SMALL} {served} {table} datasets=gsm8k paths.gsm8k=own.csv out=t")
    assert "has no gold answers" in Path("t/table.md").read_text()


def test_each_stage_has_its_temperature_and_a_rerun_retries_only_what_failed(e2cam):
    def reply(body):
        return f"Answer: {'ABCD'[body['seed'] % 4]}"

    def refuse_one_test_task(body):
        is_about_money = any(w in str(body) for w in ("dollars", "cents", "coins"))
        return error(400, "No.") if body["temperature"] == 0.2 and is_about_money else reply(body)

    with LoopbackServer(refuse_one_test_task) as server:
        served = f"llm=server llm.base_url={server.url} llm.model={server.model}"
        teams = "table.train_on=star table.topologies=chain labeler.repetitions=2"
        teams += " table.fast_labels=false"
        command = f"{SYNTHETIC.replace('llm=simulated', served)} table=e2_handcrafted {teams} out=t"
        assert "1 failed as rejected" in e2cam(command, status=3)
        assert {(row["n"], row["failed"]) for row in rows("t/results.csv")} == {("1", "1")}
        assert sum(body["temperature"] == 0.7 for body in server.requests) == 2 * 2 * 5 * 6
        server.respond = reply
        assert 0 < calls(e2cam(command)) <= 6 + 5 + 5 + 5 + 1
    assert {(row["n"], row["failed"]) for row in rows("t/results.csv")} == {("2", "0")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "more_arms"),
    [
        ("table=real_teams", set()),
        (
            "table=adaptive table.budgets=[A50,A70] trainer.max_epochs=2",
            {"static", "two_agree", "settled_vote", "first_readable", "logistic_stop"},
        ),
    ],
)
def test_the_tables_of_recorded_teams_complete(e2cam, data_dir, words, more_arms):
    e2cam(
        f"reproduce {words} datasets=gsm8k limit=6 training_seeds=1 out=t",
        "wandb.mode=disabled",
    )
    found = rows("t/results.csv")
    assert {r["pruner"] for r in found} == {
        "none",
        "explainer",
        "random",
        "role_averages",
        "best_single",
        "best_k",
        *more_arms,
    }
    assert {(r["topology"], r["n"]) for r in found if r["dataset"] == "gsm8k"} == {
        ("even", "6"),
        ("uneven", "6"),
    }
    assert "replay recorded replies" in Path("t/table.md").read_text()
    assert "paper" not in Path("t/table.md").read_text()


def test_a_budget_out_of_reach_gets_no_row(e2cam):
    table = "table=adaptive table.topologies=[chain] table.budgets=[A30,A99] training_seeds=1"
    small = "limit=4 model.width=2 trainer.max_epochs=1 wandb.mode=disabled"
    splits = "table.splits=[calibration,test]"
    e2cam(f"reproduce {table} {splits} llm=simulated datasets=synthetic {small} out=t")
    assert {row["budget"] for row in rows("t/results.csv")} == {"A30"}
    assert "A99 is left out" in Path("t/table.md").read_text()


@pytest.mark.slow
def test_a_cam_table_stops_is_sharded_and_is_rebuilt_from_its_labels(e2cam):
    command = "reproduce table=cam_importance table.pipelines=compact datasets=synthetic_code"
    command += " llm=simulated limit=2 wandb.mode=disabled out=t"
    assert "Stopped at max_calls" in e2cam(command, "max_calls=3", "cache_dir=stopped")
    assert not Path("t/results.csv").exists()
    assert "without them" in e2cam(command, "shards=2", "-m", "shard=0,1")
    assert calls(e2cam(command)) == 0
    e2cam("pack results=t")
    assert "It equals the packed table" in e2cam("rebuild pack=t/table.zip out=copy")
    assert rows("copy/searches.csv") == rows("t/searches.csv")


@pytest.mark.slow
def test_a_pack_holds_its_tables_calls_and_none_of_another_job(e2cam):
    private = "label labeler=fast llm=simulated dataset=synthetic topology=chain limit=1"
    table = "reproduce table=cam_importance llm=simulated datasets=synthetic_code limit=1"
    table += " table.pipelines=compact labeler.search=group wandb.mode=disabled"
    paid = calls(e2cam(private, "out=private"))
    assert paid > 0
    assert calls(e2cam(table, "out=t")) > 0
    for name, option, left_out in (("own", "", paid), ("all", "all_calls=true", 0)):
        e2cam(f"pack results=t {option}")
        e2cam(f"rebuild pack=t/table.zip out={name}")
        cache = f"cache_dir={name}/calls"
        assert calls(e2cam(table, cache, f"stages_dir={name}/anew", f"out={name}/t")) == 0
        assert calls(e2cam(private, cache, f"out={name}/private")) == left_out


def test_a_stopped_table_is_not_packed_away_from_its_stages(e2cam):
    sample = json.loads((Path(__file__).parents[1] / "samples/stages-2.json").read_text())
    Path("stages.json").write_text(json.dumps(sample | {"stopped": True}))
    assert "Run this where `e2cam reproduce` ran" in e2cam("pack results=.", status=1)
