import shutil
import subprocess
from itertools import product

import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure

from e2cam.evaluation.published import Published
from e2cam.evaluation.results import ArmResult, Setting, result_row
from e2cam.experiments.tables.manifest import Manifest, TableCell
from e2cam.experiments.tables.printing import PrintedTable
from e2cam.io.bundled import PUBLISHED
from e2cam.pruners.rules import RULES
from e2cam.report.documents import Document, paper_document
from e2cam.report.figures import draw_table_figure, pareto_front

DESIGNERS = ("g_designer", "agent_prune", "arg_designer", "ofa_mas")
BENCHMARKS = ("mmlu", "gsm8k", "multiarith", "svamp", "aqua", "humaneval")


def row(table, dataset, topology, pruner, llm="m", budget="E25+N20"):
    """A row in which every task failed, so that only the paper's figures show."""
    ours = result_row(Setting(llm, dataset, topology, 5, budget), ArmResult(pruner, 0, 3))
    return ours | Published.read(PUBLISHED / "e2_explainer.yaml", table).beside(ours, BENCHMARKS)


def test_published_figures_stand_only_beside_their_own_cell():
    def paper(*cell, **options):
        found = row("e2_budgets", *cell, **options)
        return found["paper_accuracy"], found["paper_delta"], found["paper_tokens_saved"]

    assert paper("mean", "g_designer", "explainer") == (90.71, None, 25.10)
    assert paper("mean", "g_designer", "explainer", budget="E25+N40") == (88.71, None, 42.63)
    assert paper("mean", "g_designer", "random") == (None, None, None)
    assert paper("aqua", "g_designer", "explainer") == (None, None, None)


@pytest.mark.parametrize(
    ("table", "datasets", "shown"),
    [
        ("cam_repair", ["humaneval", "mbpp", "codecontests", "codereval"], 73.6),
        ("cam_repair", ["humaneval", "mbpp"], None),
        ("e2_main", BENCHMARKS, 90.71),
        ("e2_main", BENCHMARKS[1:], None),
    ],
)
def test_a_papers_mean_stands_only_beside_a_mean_of_its_data_sets(table, datasets, shown):
    is_cam = table == "cam_repair"
    team = ("metagpt", 12, "") if is_cam else ("g_designer", 5, "E25+N20")
    arms = ["retry", "responsibility"] if is_cam else ["none", "explainer"]
    comparison = "repair" if is_cam else "pruning"
    cells = [
        TableCell(setting=Setting("m", name, *team), comparison=comparison, arms=arms)
        for name in datasets
    ]
    manifest = Manifest(name=table, title="", provenance={}, cache_dir="", evaluations=cells)
    means = [row for row in PrintedTable(manifest).rows if row["dataset"] == "mean"]
    assert {row["pruner"]: row["paper_accuracy"] for row in means}[arms[1]] == shown


def test_a_second_hand_figure_is_marked_and_unknown_ones_are_blank():
    rows = [row("e2_handcrafted", "aqua", shape, "explainer") for shape in ("star", "chain")]
    document = Document.of("Title", rows, ())
    assert [cells[-1] for cells in document.rows] == ["85.82†", ""]
    assert document.headers[-1] == "paper accuracy"
    assert "†" in document.notes[0]
    assert Document.of("Title", rows[1:], ()).notes == ()
    assert document.setting == "llm m, dataset aqua, agents 5, budget E25+N20"


def test_budgets_share_one_unpruned_line():
    cells = [(p, b) for b in ("E0+N20", "E25+N20") for p in ("none", "explainer")]
    rows = [row("e2_budgets", "mean", "g_designer", p, budget=b) for p, b in cells]
    lines = Document.of("", rows, ()).rows
    assert [(*line[:2], line[-2]) for line in lines] == [
        ("", "none", "89.63"),
        ("E0+N20", "explainer", ""),
        ("E25+N20", "explainer", "90.71"),
    ]


def test_rounding_noise_has_no_sign():
    noisy = row("", "d", "t", "random") | {"delta": -1e-15, "delta_low": -2.0, "delta_high": 2.0}
    assert "+0.0 [-2.0, +2.0]" in Document.of("", [noisy], ()).rows[0]


def test_names_stay_text():
    document = Document.of("T", [row("", "d", "t", "a|b_c", llm="<i>\\x&50%")], ())
    assert r"a\|b_c" in document.markdown()
    assert r"\<i\>\\x\&50%" in document.markdown()
    assert r"\textless{}i\textgreater{}\textbackslash{}x\&50\%" in document.latex()


def test_markup_in_any_place_stays_text_and_numbers_stay_numbers():
    texts = ["# a", "- a", "1. a", "---", "[a]: b", "![a](b)", "a\n\n> *b* `c` #", "-1.5", "+2"]
    for text in texts:
        page = Document(text, text, ["pruner"], [[text]], [text]).markdown()
        tokens = MarkdownIt().enable("table").parse(page)
        found = [[(c.type, c.content) for c in t.children] for t in tokens if t.type == "inline"]
        shown = " ".join(text.split())
        assert found == [[("text", t)] for t in (shown, shown, "pruner", shown, shown)]
    latex = Document("", "", ["pruner", "change"], [["*a--b\x1b`", "-1.5 [-2, +3]"]], []).latex()
    assert r"{*}a-{}-b \textasciigrave{} & $-$1.5 {[}$-$2, +3{]} \\" in latex


def test_the_pareto_front_drops_what_is_beaten():
    points = [(10, 1), (20, 2), (30, 0), (30, -1), (25, -3), (50, -2)]
    front = pareto_front([{"tokens_saved": saved, "delta": delta} for saved, delta in points])
    assert [tuple(point.values()) for point in front] == [(20, 2), (30, 0), (50, -2)]


def test_a_table_with_no_finished_task_still_has_a_figure(tmp_path):
    draw_table_figure(tmp_path / "f.png", "pareto", [row("", "d", "t", "explainer")])
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")
    assert b"/MediaBox [ 0 0 237.6 " in (tmp_path / "f.pdf").read_bytes()  # 3.3 inches wide


@pytest.mark.parametrize("kind", ["pareto", "panels"])
def test_a_row_of_unknown_cost_is_left_out_of_a_figure(tmp_path, kind):
    figures = {"n": 9, "delta": -1.0, "delta_low": -2.0, "delta_high": 1.0}
    rows = [
        row("", "d", "t", "explainer", budget=budget) | figures | {"tokens_saved": saved}
        for budget, saved in {"E0+N20": 20.0, "E0+N40": None, "E0+N60": None}.items()
    ]
    draw_table_figure(tmp_path / "f.png", kind, rows, pdf=False)
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")


def main_rows():
    """Every cell of the main table, with 100 tasks."""
    teams = [(name, "", "none") for name in ("direct", "chain_of_thought", "self_consistency")]
    teams += product(DESIGNERS, ["E25+N20"], ["none", "explainer", "fast_labels", "random"])
    figures = {"accuracy": 88.8, "tokens": 5e3, "tokens_saved": 21.5, "failed": 0}
    figures |= {"delta": -1.5, "delta_low": -12.5, "delta_high": 10.5}
    return [
        row("e2_main", dataset, team, arm, budget=budget) | figures | {"n": 100 * count}
        for dataset, count in {"mean": 6, **dict.fromkeys(BENCHMARKS, 1)}.items()
        for team, budget, arm in teams
    ]


def test_the_main_table_has_the_papers_shape_and_each_cells_n():
    rows = [r for r in main_rows() if r["pruner"] in ("none", "explainer")]
    short = next(r for r in rows if (r["dataset"], r["pruner"]) == ("aqua", "explainer"))
    short |= {"n": 7, "accuracy": 50.0}
    table = paper_document("T", rows, ())
    assert table.headers == [
        *("method", "MMLU", "GSM8K", "MultiArith", "SVAMP", "AQuA", "HumanEval", "mean"),
        *("change", "saved %", "paper accuracy", "paper change", "paper saved %"),
    ]
    designers = ("G-Designer", "AgentPrune", "ARG-Designer", "OFA-MAS")
    assert [line[0] for line in table.rows[3:-1]] == [
        name for designer in designers for name in (designer, "+ explainer")
    ]
    assert (table.rows[4][5], table.rows[4][-3:]) == ("50.0 (7)", ["90.71", "", "25.10"])
    assert table.rows[-1][:8] == ["tasks (n)", *["100"] * 6, "600"]


@pytest.mark.parametrize("layout", ["onecolumn", "twocolumn"])
def test_latex_compiles_and_fits_the_page(tmp_path, layout):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    odd = r"<a>_\x & 50% #$^~{b}|`c` [d] *τ† --“e”"
    tables = [
        paper_document("Main", main_rows(), ["A caption.", "A note\nof two lines."]),
        Document.of("Long", main_rows(), ()),
        Document(odd, odd, ["pruner", odd], [[odd, odd], ["[a]", "-1"], ["*", ""]], [odd, odd]),
    ]
    preamble = rf"\documentclass[{layout}]{{article}}\usepackage{{booktabs,graphicx}}"
    body = "".join(table.latex() for table in tables)
    (tmp_path / "p.tex").write_text(rf"{preamble}\begin{{document}}Text.{body}\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "p"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert not any(fault in done.stdout for fault in ("Overfull", "too large")), done.stdout


def test_no_two_arms_of_a_figure_look_alike(tmp_path, monkeypatch):
    figures, drawn = {"n": 9, "delta": 0.0, "delta_low": -2.0, "delta_high": 1.0}, []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: drawn.append(figure))
    arms = ["explainer", "fast_labels", "static", "marked", *RULES]
    rows = [row("", "d", "t", arm) | figures for arm in arms]
    draw_table_figure(tmp_path / "f.png", "changes", rows, pdf=False)
    handles, _ = drawn[0].axes[0].get_legend_handles_labels()
    assert len({(line.get_color(), line.get_marker()) for line in handles}) == len(arms)
