"""What earlier releases stored must open whole. Add samples of new versions, and change none."""

import json
import re
import shutil
from functools import partial
from pathlib import Path

import pytest
import yaml
from builders import said
from explaining import ADAPTIVE, trained
from outputs import calls, rows
from pydantic import TypeAdapter

from e2cam.errors import E2camError
from e2cam.evaluation.records import read_records
from e2cam.experiments.tables.used_calls import used_keys
from e2cam.explainer.checkpoint import Checkpoints
from e2cam.explainer.legacy import OldExplainer, read_old_card
from e2cam.explainer.role_averages import RoleAverages, name_of
from e2cam.explainer.trained import TrainedExplainer
from e2cam.graph.budget import Budget, parse_budget
from e2cam.graph.team_file import graph_id, read_team
from e2cam.labeling.cam.analysis import Analysis
from e2cam.labeling.cam.pipeline import read_pipeline
from e2cam.labeling.label_file import line_of, read_labels
from e2cam.labeling.migration import call_names
from e2cam.llm.calls import Price
from e2cam.tasks.task import Outcome

SAMPLES = Path(__file__).parents[1] / "samples"
RELEASED_STORE = SAMPLES / "calls-released"
LABEL = (
    "label llm=simulated dataset=synthetic limit=2 topology=chain topology.agents=3 "
    "labeler=paper labeler.repetitions=2 labeler.nodes=removal budgets=[E50+N20]"
)
FAST = (
    "label llm=simulated dataset=synthetic limit=2 topology=complete topology.agents=3 "
    "llm.world=25 max_calls=150 budgets=[E50+N20]"
)
CAM = (
    "label labeler=cam llm=simulated llm.world=1 dataset=synthetic_code limit=2 pipeline=file "
    "pipeline.path=pipeline-1.yaml"
)
WORLD = "explainer=explainer-1 llm=simulated dataset=synthetic topology=chain topology.agents=3"
EVALUATE = f"evaluate {WORLD} limit=2 repeats=1 wandb.mode=disabled"
CALIBRATE = f"calibrate {WORLD} max_drop=50 confidence=0.8 limit=24 budgets=[E50+N0] thresholds=1"
REPRODUCE = (
    "reproduce table=e2_main table.topologies=[chain] llm=simulated datasets=synthetic limit=2 "
    "repeats=1 model.width=2 wandb.mode=disabled"
)
REPLIES = (
    "id,question,answer,reply\na,Half of 5?,5/2,Answer: 2.50\nb,Twice 4?,8,Answer: 6\n"
    "c,Twice 5?,10,\n"
)
TRAIN = "train model.width=2 model.layers=1 wandb.mode=disabled"


def lines(file):
    return list(map(json.loads, (SAMPLES / file).read_text().splitlines()))


def test_records_and_current_labels_open_whole():
    records = read_records(SAMPLES / "records-1.jsonl")
    assert [x.model_dump(mode="json") for x in records] == lines("records-1.jsonl")
    for sample in ("labels-3", "labels-3-program"):
        labels = read_labels(SAMPLES / sample)
        assert [json.loads(line_of(label)) for label in labels] == lines(f"{sample}/labels.jsonl")


def test_a_programs_labels_train_though_they_hold_calls_of_an_unknown_agent():
    labels = list(read_labels(SAMPLES / "labels-3-program"))
    team, calls = labels[0].read_team(), labels[0].runs[0].calls
    assert {call.agent for call in calls} - {*team.agent_ids}
    explainer = trained(labels, ADAPTIVE.changed(trainer={"max_epochs": 1}))
    assert explainer.program == team
    assert explainer.card.role_averages.solo_accuracy.keys() <= set(explainer.card.roles)
    # The unknown call takes 20 of a run's 196 tokens, and no threshold saves it.
    (gauge,) = explainer.adaptive.gauges
    assert 0 == gauge.savings[0] < gauge.savings[-1] < 100 * (1 - 20 / 196)


@pytest.mark.parametrize("sample", ["labels-1", "labels-1-cam", "labels-1-fast", "labels-2"])
def test_older_labels_open_whole(sample):
    """All that a line held can be read back from its label, which derives what it did."""
    labels, stored = read_labels(SAMPLES / sample), lines(f"{sample}/labels.jsonl")
    for label, line in zip(labels, stored, strict=True):
        now = in_the_old_shape(label)
        if line["format"] == "e2cam-labels/1":
            (now["pruning_rule"] or {}).pop("cost_weight", None)
        assert now == line | {"format": "e2cam-labels/3"}
        if rule := label.signed_rule or label.utility_rule:
            again = label.derived(label.read_team(), rule)
            assert again.edges == label.edges
            assert again.nodes == label.nodes or sample == "labels-1-fast"  # it had another rule


def in_the_old_shape(label):
    line = label.model_dump(mode="json", exclude={"runs", "joint", "only_endings"})
    plain = partial(TypeAdapter(list[Outcome]).dump_python, mode="json")
    line |= {"baseline": plain(label.baseline), "replies": replies(label)}
    without, joint = label.without, {joint.part: joint for joint in label.joint}
    for old, new in zip(line["edges"] + line["nodes"], label.edges + label.nodes, strict=True):
        old["outcomes"] = plain(without.pop(new.part, []))
        if new.part in joint:
            before, after = label.joint_outcomes(joint[new.part])
            lost = sum(a.value - b.value for a, b in zip(before, after, strict=True))
            old["joint"] = {
                "removed": list(map(str, joint[new.part].removed)),
                "effect": lost / len(after),
                "baseline": plain(before),
                "outcomes": plain(after),
            }
    if label.analysis:
        line["analysis"]["without_stage"] = {stage: plain(of) for stage, of in without.items()}
    if label.only_endings:
        line["calls"] = line.pop("unplaced_calls", [{} for _ in label.baseline])
    for run in label.runs if label.only_endings else ():
        names = call_names({call.turn: call.read for call in run.calls})
        for call in run.calls:
            reply, heard = call.reply, [names[turn] for turn in call.read]
            seen = {"answer": call.answer, "ending": reply.text[-160:], "logprob": reply.logprob}
            seen |= {"input": reply.prompt_tokens, "output": reply.completion_tokens}
            old = {"agent": call.agent, "round": call.nth, "heard": heard, "said": seen}
            line["calls"][run.repetition][names[call.turn]] = old | {"correct": call.correct}
    return line


def replies(label):
    calls = [call for call in label.runs[0].calls if call.agent and not label.analysis]
    return {c.agent: [o.reply.text for o in calls if o.agent == c.agent] for c in calls}


@pytest.mark.parametrize(
    ("command", "sample"), [(LABEL, "labels-1"), (CAM, "labels-1-cam"), (FAST, "labels-1-fast")]
)
def test_prompts_and_seeds_still_give_the_stored_labels(e2cam, command, sample):
    """If this fails, users' stored calls would be paid for again."""
    shutil.copytree(SAMPLES / sample, "old")
    shutil.copy(SAMPLES / "pipeline-1.yaml", ".")
    e2cam(command, "out=new")
    assert calls(e2cam(command, "out=old")) == 0  # an older grader's labels, from stored replies
    assert read_labels(Path("new")) == read_labels(Path("old"))
    assert [*map(measured, read_labels(Path("new")))] == [
        *map(measured, read_labels(SAMPLES / sample))
    ]


@pytest.mark.parametrize("command", (RELEASED_STORE / "commands.txt").read_text().splitlines())
def test_a_released_call_store_answers_the_commands_that_filled_it(e2cam, command):
    """Commit e30dde7 ran these, on a team with two rounds and a pipeline that reviews and mends."""
    shutil.copytree(RELEASED_STORE, ".", dirs_exist_ok=True)
    for folder in ("explainer-1", "explainer-1-cam"):
        shutil.copytree(SAMPLES / folder, folder)
    assert calls(e2cam(f"{command} llm=simulated llm.world=1 cache_dir=. out=out")) == 0


def measured(label):
    """What the model's replies decide, and no rule of ours."""
    label = as_released(label)
    firsts = {(): label.baseline[0]} | {part: of[0] for part, of in label.without.items()}
    outcomes = {part: (o.answer, o.correct, o.tokens) for part, o in firsts.items()}
    return label.key, label.inputs, label.conditions, replies(label), label.analysis, outcomes


def as_released(label):
    """Less what CAM's labels have gained since."""
    if label.analysis is None:
        return label
    for key in ("attempts", "calls"):
        (label.analysis["search"] or {}).pop(key, None)
    options = [o for o in label.conditions.options if o[0] not in ("operators", "nli", "retest")]
    conditions = label.conditions.model_copy(update={"options": tuple(options)})
    return label.model_copy(update={"conditions": conditions})


def fields(path):
    """Each value in a file, by its place. Figures and paths may change, and only show as such."""

    def flat(place, value):
        if not isinstance(value, dict | list):
            if "out" in place or str(value).startswith("runs/"):
                return {place: "a path"}
            return {place: "a number" if re.fullmatch(r"[-T]?[\d.]+", str(value)) else value}
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, item in items for k, v in flat((*place, key), item).items()}

    if path.suffix == ".jsonl":
        return flat((), list(map(json.loads, path.read_text().splitlines())))
    return flat((), rows(path) if path.suffix == ".csv" else yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    ("command", "samples"),
    [
        (LABEL, {"summary.json": "label-summary-1.json", "label.yaml": "run-1.yaml"}),
        (CAM, {"ranking.csv": "ranking-1.csv", "ranking.json": "ranking-1.json"}),
        ("grade dataset.path=replies.csv", {"grades.jsonl": "grades-1.jsonl"}),
        ("agreement labels=[labels-1,labels-1]", {"agreement.csv": "agreement-1.csv"}),
        (EVALUATE, {"results.csv": "results-1.csv"}),
        (CALIBRATE, {"candidates.csv": "candidates-1.csv"}),
        (REPRODUCE, {"stages.json": "stages-2.json"}),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_a_report_keeps_its_fields(e2cam, command, samples):
    """Users' own scripts read these. A field may be added."""
    for folder in ("labels-1", "explainer-1"):
        shutil.copytree(SAMPLES / folder, folder)
    shutil.copy(SAMPLES / "pipeline-1.yaml", ".")
    Path("replies.csv").write_text(REPLIES)
    e2cam(command, "out=new")
    for name, sample in samples.items():
        then, now = fields(SAMPLES / sample), fields(Path("new", name))
        kept = {
            place: value for place, value in then.items() if place[0] not in ("versions", "job")
        }
        assert {place: now.get(place, "gone") for place in kept} == kept


def test_every_format_has_a_sample():
    sources = (SAMPLES.parents[1] / "src").rglob("*.py")
    tags = {tag for file in sources for tag in re.findall(rb"e2cam-[a-z-]+/\d+", file.read_bytes())}
    samples = [file.read_bytes() for file in SAMPLES.rglob("*") if file.is_file()]
    assert {tag for tag in tags if not any(tag in sample for sample in samples)} == set()


def test_an_analysis_opens_whole_with_its_pipeline():
    for label in read_labels(SAMPLES / "labels-1-cam"):
        analysis = Analysis.of(label)
        assert analysis.model_dump(mode="json") == label.analysis
        assert analysis.read_pipeline() == read_pipeline(SAMPLES / "pipeline-1.yaml")


def test_an_explainer_gives_the_responsibility_that_it_gave():
    folder, graph = SAMPLES / "explainer-1-cam", read_pipeline(SAMPLES / "pipeline-1.yaml").graph
    (blame,) = TrainedExplainer.load(folder).responsibility(graph, ["How many days?"])
    assert blame == pytest.approx(yaml.safe_load((folder / "scores.yaml").read_text()), abs=1e-4)


def test_a_team_keeps_its_graph_id():
    assert (
        graph_id(read_team(SAMPLES / "team-1.json"))
        == read_labels(SAMPLES / "labels-1")[0].graph_id
    )


@pytest.mark.parametrize("sample", ["explainer-1", "explainer-2"])
def test_an_explainer_gives_the_scores_that_it_gave(sample):
    pruner, team = (
        TrainedExplainer.load(SAMPLES / sample),
        read_team(SAMPLES / "team-1.json"),
    )
    (scores,) = pruner.score([team], ["How many days?"], Budget.parse("E25+N20"))
    expected = yaml.safe_load((SAMPLES / sample / "scores.yaml").read_text())
    assert [*scores.agents.values(), *scores.edges.values()] == pytest.approx(expected, abs=1e-4)


def test_an_older_explainer_that_falls_back_keeps_what_lies_on_a_threshold():
    explainer = TrainedExplainer.load(SAMPLES / "explainer-2")
    team = read_team(SAMPLES / "team-1.json")
    agents, edges = (
        {name_of(team, part): effect for effect, part in enumerate(parts)}
        for parts in (team.agent_ids, team.edges)
    )
    averages = RoleAverages(agents=agents, edges=edges, spread=1, solo_accuracy={})
    explainer.card.falls_back, explainer.card.role_averages = True, averages
    assert explainer.score([team], ["Why?"], parse_budget("T0.5")) == [averages.scores(team)]


def test_an_older_explainer_keeps_the_default_sizes_of_its_release():
    folder = SAMPLES / "explainer-2"
    card = read_old_card(folder / "explainer.json", "")
    del card.model["width"], card.model["layers"]
    model = OldExplainer(card, folder).network["static"].model
    assert (model.query.out_features, len(model.layers)) == (128, 2)


@pytest.mark.parametrize("sample", ["explainer-2-adaptive", "explainer-3-adaptive"])
def test_an_adaptive_explainer_decides_as_it_did(sample):
    folder, team = SAMPLES / sample, read_team(SAMPLES / "team-1.json")
    explainer = TrainedExplainer.load(folder)
    threshold = explainer.threshold(parse_budget("A50"), team)
    so_far = said(team.agent_ids[0], "7.5", "So 7.5. Answer: 7.5", 40, 12)
    decision = explainer.policy(team, "How many days?").decide(so_far, threshold)
    assert yaml.safe_load((folder / "decision.yaml").read_text()) == {
        "threshold": pytest.approx(threshold, abs=1e-5),
        "chances": pytest.approx(list(decision.chances.values()), abs=1e-5),
        "next": [agent for agent, _ in decision.step],
    }


@pytest.mark.parametrize("sample", ["explainer-1", "checkpoint-2"])
def test_an_older_training_is_kept_whole_beside_a_new_one(e2cam, sample):
    shutil.copytree(SAMPLES / sample, "model")
    output = e2cam(TRAIN, f"labels={SAMPLES / 'labels-1'}", "trainer.max_epochs=3", "out=model")
    assert "trained anew" in output
    assert Checkpoints().load_checkpoint(Path("model/earlier/1/last.ckpt"))["epoch"] == 1
    for file in (SAMPLES / sample).glob("[el]*"):
        assert Path("model/earlier/1", file.name).read_bytes() == file.read_bytes()


@pytest.mark.parametrize(
    ("read", "file"), [(read_records, "records-1.jsonl"), (read_pipeline, "pipeline-1.yaml")]
)
def test_a_newer_version_is_refused_by_name(read, file, tmp_path):
    """The other formats' own tests do the same."""
    (tmp_path / file).write_text(re.sub(r"(e2cam-\w+)/1", r"\1/9", (SAMPLES / file).read_text()))
    with pytest.raises(E2camError, match=r"has format e2cam-\w+/9.*Upgrade"):
        read(tmp_path / file)


def test_stored_thresholds_serve_the_prices_that_they_were_set_for():
    explainer = TrainedExplainer.load(SAMPLES / "explainer-3-adaptive")
    team, prices = read_team(SAMPLES / "team-1.json"), {None: Price(1, 4)}
    assert explainer.gauge(parse_budget("A50"), team, prices) == explainer.live_gauges[0]


def test_a_tables_list_of_calls_opens():
    key = "433c26eed91e78df531eeef5f05fa9bc10bf2c3b5cb090f9f6af645326b28866"
    assert used_keys(SAMPLES / "used-calls-1") == {key}
