import json
from pathlib import Path

import pytest
import yaml
from loopback import LoopbackServer
from outputs import calls, rows
from pipelines import declared

from e2cam.explainer.trained import TrainedExplainer
from e2cam.labeling.label_file import read_labels

pytestmark = pytest.mark.slow

WORLD = "llm=simulated dataset=synthetic_code"
LABEL = f"label {WORLD} labeler=cam"
TRAIN = "train trainer.max_epochs=2 model.width=8 wandb.mode=disabled"
EVALUATE = f"evaluate {WORLD} pipeline=metagpt limit=12 repeats=1 wandb.mode=disabled"
TABLE = "reproduce llm=simulated limit=3 model.width=8 wandb.mode=disabled"


def test_labelling_counts_first_resumes_and_mixes_no_searches(e2cam):
    command = f"{LABEL} limit=3 labeler.ranking=[Req_Pool,Implement,Req_Pack] out=l"
    promised = calls(e2cam(command, "dry_run=true"))
    output = e2cam(command)
    assert 0 < calls(output) <= promised
    assert "harmless paraphrase" in output
    assert "Corruptions of Req_Stat accepted: llm " in output
    ranking = rows("l/ranking.csv")
    assert len(ranking) == 12
    assert float(ranking[0]["responsibility"]) >= float(ranking[-1]["responsibility"])
    assert json.loads(Path("l/ranking.json").read_text())["problems"] == 3
    before = Path("l/labels.jsonl").read_bytes()
    assert calls(e2cam(command)) == calls(e2cam(command, "out=again")) == 0
    assert Path("l/labels.jsonl").read_bytes() == before == Path("again/labels.jsonl").read_bytes()
    assert "search=group (now paper)" in e2cam(command, "labeler.search=paper", status=1)
    assert "have changed" in e2cam(command, "pipeline=metagpt", "pipeline.max_chars=9", status=1)


def test_labels_of_another_grader_are_not_resumed(e2cam):
    Path("cam_judges.py").write_text("def strict(task, reply):\n    return False\n")
    command = f"{LABEL} pipeline=compact limit=1 out=l"
    e2cam(command)
    assert "grader=None (now strict@" in e2cam(command, "+grader=cam_judges.strict", status=1)


def test_one_explainer_learns_from_pipelines_and_teams(e2cam):
    e2cam(f"{LABEL} limit=5 out=features")
    e2cam("label llm=simulated dataset=synthetic topology=chain limit=3 out=teams")
    output = e2cam(TRAIN, "labels=[features,teams]", "out=both")
    assert "from 8 graphs" in output
    assert "nan" not in output
    assert TrainedExplainer.load(Path("both")).card.predicts_responsibility

    promised = calls(e2cam(EVALUATE, "explainer=both", "dry_run=true"))
    assert 0 < calls(e2cam(EVALUATE, "explainer=both", "budget=E0+N50", "out=pruned")) <= promised
    none, *pruned = rows("pruned/results.csv")
    arms = ["explainer", "global_responsibility", "global_omission", "random"]
    assert [row["pruner"] for row in pruned] == arms
    assert (none["agents_kept"], {row["agents_kept"] for row in pruned}) == ("12.0", {"6.0"})
    assert all(float(row["tokens_saved"]) > 20 for row in pruned)
    explainer, *rankings = (float(row["accuracy"]) for row in pruned[:3])
    assert float(pruned[0]["vs_global"]) == pytest.approx(explainer - max(rankings), abs=0.01)

    e2cam(EVALUATE, "explainer=both", "repair=3", "out=repaired")
    repaired = rows("repaired/results.csv")
    assert [row["pruner"] for row in repaired[:3]] == ["retry", "explainer", "responsibility"]
    assert 0 < int(repaired[0]["n"]) < 12

    other = EVALUATE.replace("metagpt", "self_collaboration")
    assert "has not seen this pipeline" in e2cam(other, "explainer=both")
    e2cam("evaluate llm=simulated dataset=synthetic limit=2 explainer=both wandb.mode=disabled")
    e2cam(TRAIN, "labels=teams", "out=plain")
    assert "labeler=cam" in e2cam(EVALUATE, "explainer=plain", status=1)


def test_each_stage_of_an_own_pipeline_calls_its_own_back_end(e2cam):
    def reply(body):
        keys = body["response_format"]["json_schema"]["schema"]["properties"]
        return json.dumps(dict.fromkeys(keys, "def solve():\n    return 0"))

    Path("mine.yaml").write_text(yaml.safe_dump(declared(backend="large")))
    command = (
        "label labeler=cam dataset=synthetic_code limit=1 pipeline=file pipeline.path=mine.yaml"
    )
    with LoopbackServer(reply, model="small") as small, LoopbackServer(reply, model="big") as big:
        first = f"llm=server llm.base_url={small.url} llm.model=small llm.sampling.temperature=0.1"
        assert "+llm@backends.large=server" in e2cam(f"{command} {first}", status=1)
        secret_url = big.url.replace("//", "//user:secret@")
        second = f"+llm@backends.large=server backends.large.base_url={secret_url}"
        e2cam(f"{command} {first} {second} backends.large.model=big out=l")
    roles = [
        {body["messages"][0]["content"].split()[2] for body in s.requests} for s in (small, big)
    ]
    assert roles == [{"first", "second"}, {"coder"}]
    assert {body["temperature"] for body in big.requests} == {0.1}
    assert read_labels(Path("l"))[0].conditions.llm == "small + big"
    assert "secret" not in Path("l/label.yaml").read_text()


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return f"cache_dir={tmp_path_factory.mktemp('calls')}"


@pytest.mark.parametrize(
    ("table", "column", "values"),
    [
        ("cam_importance", "pipeline", {"metagpt", "self_collaboration"}),
        ("cam_interactions", "paper_joint_share", {"", "78.8"}),
        ("cam_repair", "pruner", {"retry", "responsibility", "random", "earliest", "longest"}),
        ("cam_pruning", "agents_kept", {"12.0", "10.0", "8.0", "4.0"}),
        ("cam_hybrid", "pruner", {"all_default", "all_other", "suggested"}),
        (
            "cam_amortized",
            "pruner",
            {"none", "explainer", "global_responsibility", "global_omission", "random"},
        ),
    ],
)
def test_every_table_completes(e2cam, shared_cache, table, column, values):
    command = f"{TABLE} datasets=synthetic_code table={table} {shared_cache} out=t"
    promised = calls(e2cam(command, "dry_run=true"))
    assert calls(e2cam(command)) <= promised
    assert {row[column] for row in rows("t/results.csv")} == values
    text = Path("t/table.md").read_text()
    assert all(
        words in text for words in ("are simulated", "test sets differ", "simulated/1/world")
    )
    assert Path("t/table.tex").exists()
    assert len(list(Path("t").glob("*.png"))) == 1


def test_published_responsibility_stands_beside_ours_on_the_benchmarks(
    e2cam, data_dir, monkeypatch
):
    monkeypatch.setenv("E2CAM_DATA_DIR", str(data_dir))
    e2cam(f"{TABLE} limit=2 table=cam_importance labeler.search=group out=t")
    found = {(r["pipeline"], r["dataset"], r["feature"]): r for r in rows("t/results.csv")}
    assert len(found) == 3 * (12 + 8)
    assert found["metagpt", "humaneval", "Req_Stat"]["paper_gpt"] == "0.75"
    assert found["self_collaboration", "mbpp", "Logic_Anal"]["paper_qwen"] == "0.38"


def test_a_model_that_solves_nothing_gets_no_ranked_arm_and_no_test_call(e2cam):
    def reply(body):
        keys = body["response_format"]["json_schema"]["schema"]["properties"]
        blanks = {"string": "x", "array": [], "boolean": True}
        return json.dumps({key: blanks[schema["type"]] for key, schema in keys.items()})

    with LoopbackServer(reply) as server:
        served = f"llm=server llm.base_url={server.url} llm.model={server.model}"
        command = f"reproduce table=cam_pruning datasets=synthetic_code limit=2 {served}"
        assert "no feature is more responsible" in e2cam(command, status=1)
    assert not any("combined number" in str(b) or "asks a" in str(b) for b in server.requests)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("label labeler=cam dataset=synthetic", "no code task"),
        ("label pipeline=metagpt", "Add labeler=cam"),
        (f"{LABEL} topology=chain", "in place of topology"),
        (f"{LABEL} labeler.ranking=[Req_Stta]", "Did you mean 'Req_Stat'"),
        (f"{LABEL} labeler.search=grup", "labeler.search"),
        (f"{LABEL} max_calls=10", "too few"),
        (f"{LABEL} pipeline=metagpt +pipeline.backends.desing=x", "Did you mean 'design'"),
        ("evaluate explainer=x repair=3", "is for pipelines"),
        ("reproduce table=cam_hybrid", "needs a second back end"),
        ("reproduce table=cam_repair table.pipelines=mine", "+pipeline@pipelines.mine=file"),
        ("reproduce table=e2_main labeler=cam", "cannot use labeler=cam"),
    ],
)
def test_bad_input_gets_one_clear_message(e2cam, line, message):
    assert message in e2cam(line, status=1)
