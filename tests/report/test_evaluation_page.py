import html
import re

from e2cam.evaluation.records import Record
from e2cam.evaluation.results import Setting, compare_arms, result_row, score_arms
from e2cam.graph.team import Edge
from e2cam.labeling.labels import Failure
from e2cam.report.evaluation_page import write_evaluation_page
from e2cam.tasks.task import Outcome, Task

MARKUP = "<img src=x onerror=alert(1)>"
WHOLE = ("a", "b", "c"), (Edge("a", "b"), Edge("a", "c"), Edge("b", "c"))
PRUNED = ("a", "b"), ()


def runs(task_id, arm, parts, *answers):
    """The right answer is 4."""
    same = {"task_id": task_id, "graph_id": "g", "pruner": arm, "training": 0}
    same |= {"nodes": parts[0], "edges": parts[1]}
    return [
        Record(**same, repeat=i, status="failed", failure=a, outcome=None)
        if isinstance(a, Failure)
        else Record(
            **same, repeat=i, status="ok", failure=None, outcome=Outcome(a, str(a), a == "4", 10, 0)
        )
        for i, a in enumerate(answers)
    ]


def page(tmp_path, records, reference="none"):
    ids = dict.fromkeys(record.task_id for record in records)
    tasks = [
        Task(i, "number", "maths", f"What of {i}? {MARKUP}" + " Think." * 500, "4") for i in ids
    ]
    results = compare_arms(score_arms(records, [reference]), reference=reference)
    setting = Setting(MARKUP, "sums", "complete", 3, "E25+N20")
    write_evaluation_page(
        tmp_path / "page.html", [result_row(setting, r) for r in results], records, tasks
    )
    return (tmp_path / "page.html").read_text()


def section(source, name):
    """Its visible text."""
    inner = re.search(rf'<section class="card" id="{name}">(.*?)</section>', source, re.S)[1]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", inner)).split())


def test_the_page_lists_what_was_broken_fixed_and_failed(tmp_path):
    refused = Failure(kind="overflow", reason=f"Too long {MARKUP}")
    answers = {
        "dented": (("4", "4"), ("4", None)),
        "wrecked": (("4", "4"), (f"{MARKUP}\ud83d",) * 2),
        "mended": (("5", "4"), ("4", "4")),
        "same": (("5", "4"), ("4", "5")),
        "lost": (("4", "4"), (refused, "5")),
    }
    records = [
        record
        for task_id, (before, after) in answers.items()
        for record in runs(task_id, "none", WHOLE, *before)
        + runs(task_id, "explainer", PRUNED, *after)
    ]
    source = page(tmp_path, records)

    def listed(name):
        return re.findall(r"Question What of (\w+)\?", section(source, name))

    assert listed("broken") == ["wrecked", "dented"]
    assert (listed("fixed"), listed("failed")) == (["mended"], ["lost"])
    broken = section(source, "broken")
    assert f"explainer 0/2 ✗ {MARKUP}? ×2 c, a -> b ×2" in broken
    assert "Gold answer 4" in broken
    assert "explainer 1/2 ✓ 4 ✗ (no answer)" in broken
    assert f"failed: Too long {MARKUP}" in section(source, "failed")
    assert re.search(r"explainer 50.0 .* 10 0.0 2 1 1 ", section(source, "arms"))
    assert "<img" not in source


def test_repairs_are_measured_from_the_retry(tmp_path):
    records = runs("t", "retry", WHOLE, "5") + runs("t", "explainer", WHOLE, "4")
    fixed = section(page(tmp_path, records, "retry"), "fixed")
    assert fixed.startswith("Tasks that repair fixed: 1 ")
    assert "removed" not in fixed


def test_a_repair_with_nothing_to_repair_has_a_page(tmp_path):
    assert section(page(tmp_path, [], "retry"), "fixed").startswith("Tasks that repair fixed: 0 ")


def test_thousands_of_tasks_make_a_small_page_that_names_them_all(tmp_path):
    records = [
        record
        for i in range(2000)
        for record in runs(f"t{i}", "none", WHOLE, "4") + runs(f"t{i}", "explainer", PRUNED, "5")
    ]
    source = page(tmp_path, records)
    assert len(source) < 500_000
    assert len(set(re.findall(r"\bt\d+\b", section(source, "broken")))) == 2000
