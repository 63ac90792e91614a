import re
from pathlib import Path

import pytest
import yaml
from loopback import LoopbackServer, completion

import e2cam as library
from e2cam.plugins import shipped

SMALL = "datasets=synthetic limit=8 repeats=2 model.width=2 wandb.mode=disabled"
CHAINS = f"{SMALL} table.train_on=chain table.topologies=chain labeler.repetitions=2"
WORDS = "encoder._target_=explaining.Words ~encoder.name"


def totals(output):
    return [int(n.replace(",", "")) for n in re.findall(r"^ ?total +([\d,]+)", output, re.M)]


@pytest.mark.slow
def test_the_papers_cells_of_the_main_table_take_under_300_000_calls(e2cam, data_dir):
    plan = library.run("reproduce", "table=e2_main", "llm=simulated", "dry_run=true").value
    assert [row["stage"] for row in plan[:5]] == [
        *("designers", "labels", "first run", "random", "further runs")
    ]
    tasks = 153 + 1279 + 560 + 960 + 214 + 121
    assert plan[2]["most_calls"] == tasks * (4 * (6 + 5) + 1 + 1 + 5)
    assert sum(row["most_calls"] for row in plan[:3]) < 300_000


def test_a_probe_foretells_the_tokens_and_money_of_the_run(e2cam):
    def respond(body):
        read = sum(len(message["content"]) for message in body["messages"]) // 3
        text = f"{hash(str(body))} {'word ' * 60}\nAnswer: A"
        return completion(text, prompt_tokens=read, completion_tokens=80)

    with LoopbackServer(respond) as server:
        words = f"table=e2_handcrafted {CHAINS} table.fast_labels=false llm=server"
        words += (
            f" llm.base_url={server.url} llm.model={server.model} llm.price={{input:1,output:4}}"
        )
        total = library.run("reproduce", *words.split(), "probe=true", "cache_dir=p").value[-1]
        spent = re.search(r"for ([\d,]+) prompt and ([\d,]+) reply", e2cam(f"reproduce {words}"))
    prompts, replies = (int(number.replace(",", "")) for number in spent.groups())
    assert total["prompt_tokens"] == pytest.approx(prompts, rel=0.2)
    assert total["reply_tokens"] == pytest.approx(replies, rel=0.2)
    assert total["money"] == pytest.approx((prompts + 4 * replies) / 1e6, rel=0.2)
    assert total["hours"] > 0


def test_stages_that_tables_share_are_planned_once(e2cam):
    command = f"reproduce llm=simulated dry_run=true {CHAINS}"
    first, both = totals(e2cam(command, "-m", "table=e2_handcrafted,e2_budgets"))
    assert both == totals(e2cam(command, "table=e2_budgets"))[0] > first > 0
    assert totals(e2cam(command, "table=e2_handcrafted", "shards=2", "shard=1")) == [first]


def test_the_papers_row_has_the_papers_training_and_ours_has_ours(e2cam):
    e2cam(f"reproduce table=e2_handcrafted llm=simulated {CHAINS} limit=3 repeats=1 out=t")
    folders = yaml.safe_load(Path("t/stages.json").read_text())["explainers"]
    paper, ours = (
        yaml.safe_load(Path(folders[arm][0], "train.yaml").read_text())["config"]
        for arm in ("explainer", "fast_labels")
    )
    changes = shipped("experiment", "paper")
    assert paper["features"] is changes.pop("features") is None
    assert all(paper[group].items() >= own.items() for group, own in changes.items())
    assert ours["optimizer"] == shipped("optimizer", "adam") != paper["optimizer"]
    shown = yaml.safe_load(e2cam("reproduce table=e2_main experiment=paper --cfg job"))
    assert shown["optimizer"] == paper["optimizer"]


def test_a_table_that_would_leave_a_data_set_with_no_explainer_is_refused(e2cam):
    words = "table=e2_main table.train_on=null table.train_datasets=gsm8k llm=simulated"
    assert "train_datasets needs train_on" in e2cam(f"reproduce {words} dry_run=true", status=1)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("model.widht=2", "no setting 'widht'"),
        ("optimizer.lr=-1", "Invalid learning rate"),  # only our row's training takes it
        ("trainer.max_epochs=null", "needs trainer.max_epochs"),
        ("trainer.devices=2", "one device"),
        ("encoder._target_=no_such.Encoder", "Cannot import no_such.Encoder"),
        ("logger=csv logger.csv.nmae=x", "no setting 'nmae'"),
        ("limit=1", "at least 2 tasks"),
        ("table.budgets=A50", "needs model=adaptive"),
        ("table.budgets=auto", "calibrates nothing"),
        ("table=e2_redundancy table.budgets=T0.4", "a threshold cuts"),
        ("adaptive=true", "needs labeler=fast"),
        ("table.controls=marked", "has no marks"),
        ("table.topologies=ofa_mas topologies.ofa_mas.path=gone", "gone"),
    ],
)
def test_what_a_later_stage_would_refuse_is_refused_before_any_call(e2cam, words, cause):
    command = f"reproduce table=e2_handcrafted llm=simulated {CHAINS} {WORDS} {words}"
    assert cause in " ".join(e2cam(command, status=1).split())
    assert not Path("runs/calls").exists()


def test_a_plan_and_cams_table_refuse_a_bad_training_too(e2cam):
    for table in (f"e2_handcrafted {CHAINS} dry_run=true", "cam_amortized datasets=synthetic_code"):
        command = f"reproduce llm=simulated table={table} limit=2 model.widht=2"
        assert "no setting 'widht'" in e2cam(command, status=1)
    assert not Path("runs/calls").exists()
