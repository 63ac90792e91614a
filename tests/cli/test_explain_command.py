"""`e2cam explain`, and its page in headless Chromium."""

import json
import shutil
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

import pytest
from builders import said
from playwright.sync_api import sync_playwright
from reading import film_rows

from e2cam.explainer.calibration import Calibration
from e2cam.explainer.scope import Scope
from e2cam.explainer.trained import TrainedExplainer
from e2cam.graph.budget import parse_budget
from e2cam.graph.team import Agent
from e2cam.graph.team_file import graph_id, read_team, team_from_dict, team_to_dict
from e2cam.io.bundled import EXAMPLES, PIPELINES
from e2cam.labeling.cam.analysis import Analysis
from e2cam.labeling.cam.applications import prune_pipeline
from e2cam.labeling.cam.pipeline import read_pipeline
from e2cam.labeling.cam.prompts import as_text
from e2cam.labeling.label_file import read_labels, write_labels
from e2cam.labeling.labels import Failure, Joint, MeasuredRun
from e2cam.labeling.utility import SignedRule
from e2cam.runtime.roles import POOLS
from e2cam.simulation.marks import Marks
from e2cam.tasks.datasets.task_file import read_tasks

SAMPLES = Path(__file__).parents[1] / "samples"
EXPLAINER, LABELS = f"explainer={SAMPLES / 'explainer-1'}", f"labels={SAMPLES / 'labels-1'}"
CAM_EXPLAINER = f"explainer={SAMPLES / 'explainer-1-cam'}"
CAM_LABELS = f"labels={SAMPLES / 'labels-1-cam'}"
MARKUP = "</script></template></title>\"'><img src=x onerror=alert(1)><!--{{7*7}}${x}"
FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if program is None:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS.split())


@pytest.fixture
def visit(browser):
    """Opens out/explanation.html. The page must ask for nothing else, and report no error."""
    page, events = browser.new_page(offline=True), []
    page.on("request", lambda request: request.is_navigation_request() or events.append(request))
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(event))

    def go():
        page.goto(Path("out/explanation.html").resolve().as_uri())
        return page

    yield go
    page.close()
    assert events == []


def slide(page, *positions):
    for slider, position in zip(page.locator("#controls input").all(), positions, strict=True):
        slider.fill(str(position))
    return parse_budget(page.inner_text("#budget"))


def download(page):
    with page.expect_download() as started:
        page.click("#download")
    return Path(shutil.copy(started.value.path(), "downloaded.json"))


def drawn(page, selector):
    """The names of these parts."""
    titles = page.locator(f"{selector} > title").all_text_contents()
    return {title.partition(" · ")[0].replace("→", "->") for title in titles}


def kept_in(page):
    return drawn(page, "figure .part:not(.removed, .absent)")


def click(page, name):
    page.locator("figure").get_by_role("button", name=f"{name} ·").first.click(
        position={"x": 9, "y": 7}
    )
    return " ".join(page.inner_text("#panel").split())


def test_the_sliders_show_what_the_pruner_keeps(e2cam, visit):
    question = f"Is 3, or 4, = 5? {MARKUP}"
    team = "topology=complete topology.agents=3 topology.rounds=2 domain=code budget=E0+N0"
    e2cam(f"explain {team} out=whole", EXPLAINER, f"question={question}")
    team, pruner = (
        read_team(Path("whole/pruned.json")),
        TrainedExplainer.load(SAMPLES / "explainer-1"),
    )
    assert [agent.role for agent in team.agents] == list(POOLS["code"][:3])
    line = "explain topology=file topology.path=whole/pruned.json"
    e2cam(line, EXPLAINER, f"question={question}", "out=out")
    page = visit()
    assert page.inner_text("#question") == question
    assert "simulated/1/world-0 (a simulation" in page.inner_text("#sources")
    assert page.inner_text("#budget") == "E25+N20"
    assert download(page).read_text() == Path("out/pruned.json").read_text()

    sizes = set()
    for positions in product(range(7), range(2)):
        budget = slide(page, *positions)
        (kept,) = pruner.prune([team], [question], budget)
        assert kept_in(page) == {*kept.agent_ids, *map(str, kept.edges)}
        assert team_from_dict(json.loads(page.text_content("#file pre"))) == kept
        sizes.add((len(kept.agents), len(kept.edges)))
    assert sizes >= {(3, edges) for edges in range(7)} | {(2, 0)}
    assert read_team(download(page)) == kept
    assert "not trained on such a budget" in page.inner_text("#caveat")
    (scores,) = pruner.score([team], [question], budget)
    shown = map(float, page.locator(".parts .value").all_inner_texts())
    ranked = [s for part in (scores.agents, scores.edges) for s in sorted(part.values())[::-1]]
    assert list(shown) == pytest.approx(ranked, abs=6e-4)


def runs_of(removed, *outcomes, first=0, searched=False):
    return [
        MeasuredRun(removed=removed, repetition=n, outcome=outcome, searched=searched)
        for n, outcome in enumerate(outcomes, first)
    ]


def test_a_click_shows_what_was_measured_and_markup_stays_text(e2cam, visit):
    label = read_labels(SAMPLES / "labels-1")[1]
    edge, right = label.edges[0], replace(label.baseline[0], answer="yes", correct=True)
    wrong = replace(right, answer=f"no {MARKUP}", correct=False)
    measured = {"effect": 0.5, "effect_low": 0.1, "effect_high": 0.9}
    team = team_from_dict(label.team)
    team = replace(team, agents=tuple(replace(a, role=MARKUP, prompt=MARKUP) for a in team.agents))
    team = replace(team, agents=(Agent(MARKUP, "Spare", "Nothing."), *team.agents))
    runs = runs_of((), right, right, wrong) + runs_of([edge.edge], right, wrong)
    runs += runs_of([MARKUP], right, searched=True)
    runs += runs_of([MARKUP, edge.edge], wrong, searched=True)
    calls = (said(agent, None, f"{agent} says {MARKUP}\ud83d", 1, 1) for agent in team.agent_ids)
    runs[0] = runs[0].model_copy(update={"calls": tuple(c for one in calls for c in one.values())})
    changes = {
        "team": team_to_dict(team),
        "graph_id": graph_id(team),
        "question": MARKUP,
        "runs": tuple(runs),
        "joint": (Joint(part=edge.edge, removed=(MARKUP,), repetitions=(0,)),),
        "edges": (edge.model_copy(update=measured),),
    }
    write_labels(Path("labels"), [label.model_copy(update=changes)])
    e2cam("explain labels=labels out=out", EXPLAINER, f"task_id={label.task_id}")
    page = visit()
    panel = click(page, "a1 → a2")
    assert f"The message it carried a1 says {MARKUP}" in panel
    assert "+50 [+10, +90] points" in panel
    assert f"With it 2 of 2 right ✓ yes ×2 Without it 1 of 2 right ✓ yes ✗ no {MARKUP}" in panel
    assert f"+100 points lost, in a team without {MARKUP.replace('->', '→')}" in panel
    assert "It was not measured" in click(page, "a2 → a3")
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 2
    assert "another question" not in page.inner_text("body")

    page.locator("#controls input").last.focus()
    for key in ("Tab", "ArrowLeft", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    assert f"What it said\na3 says {MARKUP}" in page.inner_text("#panel")
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#panel h2").bounding_box()["y"] < 640
    page.keyboard.press("Escape")
    assert page.inner_text("#panel") == ""


def test_fast_labels_show_the_share_of_right_agents_that_their_utility_rests_on(e2cam, visit):
    label = read_labels(SAMPLES / "labels-1-fast")[0]
    whole, half = (replace(label.baseline[0], correct=True, support=s) for s in (1.0, 0.5))
    team = label.read_team()
    first, second, third = team.edges
    runs = runs_of((), whole, half) + [run for e in team.edges for run in runs_of([e], whole)]
    for mask, outcome in ((), whole), ([second], half), ([third], whole), ([first, third], half):
        runs += runs_of(mask, *[outcome] * 3, first=2, searched=True)
    joint = (
        Joint(part=first, removed=(third,), repetitions=(2, 3, 4)),
        Joint(part=second, removed=(), repetitions=(2, 3, 4)),
    )
    label = label.model_copy(update={"runs": tuple(runs), "joint": joint})
    write_labels(Path("labels"), [label.derived(team, SignedRule())])
    e2cam("explain labels=labels out=out")
    page = visit()
    single, joint = click(page, f"{first.source} → {first.target}").split("Once the parts")
    assert "0 [-92, +92] points" in single
    assert "With it 1 of 1 right 100% of the agents right" in single
    assert "With it 3 of 3 right 100% of the agents right" in joint
    assert "Without it 3 of 3 right 50% of the agents right" in joint
    assert "0.62 (no effect: 0.5). The share of agents that were right makes up 50%" in joint
    assert "stand in" not in click(page, f"{second.source} → {second.target}")
    assert page.get_by_text("has stand-ins").count() == 1


def test_readers_show_their_documents_their_messages_and_the_marks(e2cam, visit):
    rows = film_rows(2)
    rows[1]["documents"][1]["text"] += f" {MARKUP}"
    Path("films.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    films, task = "dataset=file dataset.path=films.jsonl", read_tasks(Path("films.jsonl"))[1]
    e2cam(f"label llm=simulated topology=readers topology.agents=3 {films} out=labels")
    label, marks = read_labels(Path("labels"))[1], Marks.of(task)
    team = team_from_dict(label.team)
    (edge,) = marks.needed_edges(team)
    explain = f"explain {EXPLAINER} task_id={task.id} budget=E0+N0 out=out"

    assert "To see marks, give" in e2cam(explain, "labels=labels")
    assert "marks it is" not in click(visit(), edge.target)
    unlabelled = "topology=readers topology.agents=3 llm=simulated"
    for source in ("labels=labels", unlabelled):
        assert "All that is needed by the marks is kept" in e2cam(f"{explain} {films} {source}")
        page = visit()
        assert "marked/1 (marked evidence" in page.inner_text("main")
        assert drawn(page, "figure .needed") == {edge.source, edge.target, str(edge)}
        assert page.locator("figure .supporting").count() == 2
        panel = click(page, edge.target)
        assert all(text in panel for text in team.agent(edge.target).documents)
        assert f"marked as supporting {task.documents[1].shown}" in panel
        assert "What it said (round 1) Hamlet" in panel
        assert "What it said (round 2) Maker 1x: She was born" in panel
        assert "(round 1) Picture 1x" in click(page, str(edge).replace("->", "→"))
        assert page.locator("img").count() == 0
        slide(page, 6, 0)
        assert page.inner_text("#marked") == f"Needed by the marks, and removed: {edge}."

    rows[1]["documents"].pop()
    Path("films.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert "no marks are shown" in e2cam(f"{explain} {films} labels=labels")


def test_a_benchmarks_marks_are_found_by_the_id_of_a_labelled_task(e2cam, data_dir):
    e2cam("label llm=simulated topology=readers topology.agents=2 dataset=two_wiki limit=1 out=l")
    assert "by the marks" in e2cam("explain labels=l out=out", EXPLAINER)


def test_no_text_of_the_drawing_hides_another(e2cam, visit):
    agents = [{"id": "W" * 30 + str(n), "role": "数" * 30, "prompt": "Think."} for n in range(4)]
    ends = [{"source": a["id"], "target": b["id"]} for a, b in combinations(agents, 2)]
    edges = [*ends, *(edge | {"temporal": True} for edge in ends)]
    Path("team.json").write_text(json.dumps({"nodes": agents, "edges": edges, "rounds": 2}))
    e2cam("explain topology=file topology.path=team.json out=out", EXPLAINER)
    shown = visit().evaluate(
        """[...document.querySelectorAll("figure text")].map((text) => {
            const box = text.getBoundingClientRect(), frame = text.parentNode;
            const room = frame.width ? frame.width.baseVal.value * text.getScreenCTM().a : Infinity;
            return [box.left, box.left + Math.min(box.width, room), box.top, box.bottom];
        })"""
    )
    assert sum(left < right for left, right, _, _ in shown) > 2 * 18  # a name and a score for each
    for a, b in combinations(shown, 2):
        assert a[1] <= b[0] or b[1] <= a[0] or a[3] <= b[2] or b[3] <= a[2]


def test_a_page_never_lies_beside_the_pruned_file_of_another(e2cam):
    e2cam("explain out=out", EXPLAINER, LABELS)
    pruned = Path("out/pruned.json").read_text()
    assert "are now in out/earlier/1" in e2cam("explain out=out", CAM_LABELS)
    assert not Path("out/pruned.json").exists()
    assert Path("out/earlier/1/pruned.json").read_text() == pruned
    assert "earlier" not in e2cam("explain out=out", CAM_LABELS)


def test_labels_of_another_question_or_team_are_never_passed_off(e2cam, visit):
    assert "are for another question" in e2cam("explain out=out question=7", EXPLAINER, LABELS)
    assert "measured on another question (synthetic-calibration-0)" in click(visit(), "a1 → a2")
    line = "explain out=out topology=star topology.agents=2"
    assert "of another team" in e2cam(line, EXPLAINER, LABELS)
    assert "Measured" not in click(visit(), "a1 → a2")

    label = read_labels(SAMPLES / "labels-1")[1]
    line = "explain out=out topology=chain topology.agents=3"
    output = e2cam(line, EXPLAINER, LABELS, f"question={label.question}\n")
    assert "another question" not in output
    page = visit()
    assert label.task_id in page.inner_text("#sources")
    assert " ".join(label.runs[0].calls[1].reply.text.split()) in click(page, "a2 → a3")


def test_a_question_keeps_its_accents_in_an_ascii_locale(e2cam, visit):
    typed = "question=Zoë has 3 €".encode().decode("ascii", "surrogateescape")
    e2cam("explain topology=chain out=out", EXPLAINER, typed)
    assert visit().inner_text("#question") == "Zoë has 3 €"


def test_cam_labels_need_no_explainer(e2cam, visit):
    label = read_labels(SAMPLES / "labels-1-cam")[0]
    analysis = Analysis.of(label)
    shutil.copytree(SAMPLES / "explainer-1", "runs/explainer")  # it knows no pipeline
    assert "nothing is pruned" in e2cam("explain out=out", CAM_LABELS)
    assert not Path("out/pruned.json").exists()
    page, ((feature,),) = visit(), analysis.search.causes
    assert drawn(page, ".cause") == {feature}
    assert drawn(page, ".arrow") == {
        "problem -> plan",
        *(f"{name} -> write" for name in ("problem", "Steps", "Pitfalls")),
    }
    texts = [as_text(found[feature]) for found in (analysis.documents, analysis.search.corruptions)]
    assert page.locator("#causes .text").all_text_contents() == texts
    assert "Responsibility: 1.00" in click(page, feature)
    assert page.locator("#panel .pair .text").all_text_contents() == texts


def test_a_pipeline_is_pruned_as_evaluation_prunes_it(e2cam, visit):
    e2cam("explain pipeline=metagpt budget=E0+N33 question=Sort. out=out", CAM_EXPLAINER)
    pipeline = read_pipeline(PIPELINES / "metagpt.yaml")
    pruner, page = TrainedExplainer.load(SAMPLES / "explainer-1-cam"), visit()
    assert len(read_pipeline(Path("out/pruned.json")).features) == 8
    assert download(page).read_text() == Path("out/pruned.json").read_text()
    budget = slide(page, 0, 11)
    (scores,) = pruner.score([pipeline.graph], ["Sort."], budget)
    kept = prune_pipeline(pipeline, scores, budget, pruner.card.pruning, "Sort.")
    assert len(kept.features) == 1
    assert read_pipeline(download(page)) == kept
    reads = {f"{name} -> {stage.id}" for stage in kept.stages for name in stage.reads}
    assert kept_in(page) == {*kept.graph.agent_ids, *reads}
    slide(page, 10, 0)
    assert "nothing left to read" in page.inner_text("#caveat")


def test_with_no_settings_it_explains_the_example_and_auto_is_the_calibrated_budget(e2cam, visit):
    assert "Make one with `e2cam train`" in e2cam("explain topology=chain", status=1)
    assert "To prune, run `e2cam train`" in e2cam("explain out=labels")
    folder = Path(shutil.copytree(SAMPLES / "explainer-1", "runs/explainer"))
    assert "specialists/seen/holdout/0" in e2cam("explain out=default")
    output = e2cam("explain explainer=runs/explainer")
    assert all(words in output for words in ("A ferry", "first labelled task", "example team"))
    (file,) = Path("runs/explain").glob("*/pruned.json")
    assert len(read_team(file).agents) == 3

    pruner = TrainedExplainer.load(folder)
    calibration = Calibration(
        weights_sha256=pruner.card.weights_sha256,
        budget="T0.52",
        max_drop=1,
        confidence=0.95,
        scope=Scope(llm="m", sampling={}, dataset="sums", topology={}, graph_id="other"),
        questions=(),
    )
    calibration.save(folder)
    assert "with another team" in e2cam("explain budget=auto question=Why?", status=1)
    calibration.scope.graph_id = graph_id(read_team(EXAMPLES / "team.yaml"))
    calibration.save(folder)
    assert "the model m" in e2cam("explain budget=auto question=Why? llm=simulated", status=1)
    output = e2cam("explain budget=auto question=Why? out=out")
    assert "auto stands for T0.52" in output
    (kept,) = pruner.prune([read_team(EXAMPLES / "team.yaml")], ["Why?"], "auto")
    assert read_team(Path("out/pruned.json")) == kept
    page = visit()
    assert page.inner_text("#budget") == "T0.52"
    assert (str(slide(page, 0)), len(kept_in(page))) == ("T0", 8)
    assert (str(slide(page, 21)), len(kept_in(page))) == ("T1", 2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["question= "], "The question is empty"),
        (["question=Zo\udceb"], "not UTF-8 text"),  # typed in Windows-1252
        (["topology=chain", "pipeline=metagpt"], "topology or pipeline"),
        (["topology=chain", "task_id=1"], "Add labels=DIR"),
        (["dataset=synthetic"], "Add a team"),
        (["dataset=synthetic", "topology=chain", "task_id=x"], "synthetic has no task_id 'x'"),
        (["dataset=synthetic", "topology=chain", "question=x"], "does not have this question"),
        ([LABELS, "task_id=synthetic-calibration-9"], "Did you mean 'synthetic-calibration-"),
        ([LABELS, "graph_id=x"], "has no graph_id 'x'"),
        (["labels=failed"], "failed: Too long."),
        ([LABELS, "explainer=nowhere"], "no explainer.json in nowhere"),
        ([EXPLAINER, "pipeline=metagpt"], "cannot prune a pipeline"),
        ([CAM_EXPLAINER, CAM_LABELS, "budget=T0.4"], "is for teams"),
        ([CAM_EXPLAINER, CAM_LABELS, "budget=auto"], "is for teams"),
        ([EXPLAINER, LABELS, "budget=auto"], "e2cam calibrate"),
    ],
)
def test_bad_input_names_its_fix_and_writes_nothing(e2cam, words, message):
    failed = {"status": "failed", "failure": Failure(kind="overflow", reason="Too long.")}
    write_labels(Path("failed"), [read_labels(SAMPLES / "labels-1")[0].model_copy(update=failed)])
    assert message in e2cam("explain out=out", *words, status=1)
    assert not Path("out").exists()
