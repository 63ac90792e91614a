"""The explainer's studies in docs/results.md, each over five training seeds. None needs a model.

    python studies.py transfer ablation curve adaptive figure

Each writes its rows into the current folder, and resumes when repeated. The figure also needs the
results.csv of `e2cam reproduce table=multihop llm=simulated` there, as multihop.csv.
"""

import csv
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

import e2cam
from e2cam.io.bundled import SPECIALISTS_HELD_OUT, SPECIALISTS_LABELS
from e2cam.io.files import write_csv
from e2cam.labeling.label_file import read_labels

Row = dict[str, Any]
QUIET = "wandb.mode=disabled"
READERS = "llm=simulated topology=readers dataset=two_wiki"
VARIANTS = {
    "default": "",
    "no message passing": "model.layers=0",
    "no relations between agents": "features.between_agents=false",
    "neither": "model.layers=0 features.between_agents=false",
    "no prior": "module.prior=false",
    "no replayed votes": "target=utility",
    "no noise on the question": "module.query_noise=0",
    "no dropout of texts": "module.text_dropout=0",
}


def run(line: str) -> Path:
    return e2cam.run(*line.split()).folder


def rows(path: Path, **more: object) -> list[Row]:
    return [more | row for row in csv.DictReader(path.read_text().splitlines())]


def trained(labels: Path, settings: str = "") -> str:
    folders = (run(f"train labels={labels} seed={seed} {settings} {QUIET}") for seed in range(5))
    return f"explainer=[{','.join(map(str, folders))}]"


def readers(count: int = 500, labeler: str = "fast") -> Path:
    return run(f"label {READERS} labeler={labeler} limit={count} out=runs/{labeler}-{count}")


def voters(team: str, dataset: str, split: str) -> Path:
    once = "labeler.repetitions=1 labeler.joint=false"  # a recorded reply is the same each time
    return run(f"label {_voting(team, dataset, split)} {once}")


def _voting(team: str, dataset: str, split: str) -> str:
    return f"llm=recorded topology={team} dataset={dataset} dataset.split={split} limit=2000"


def against_marks(explainers: str, settings: str = "budget=E0+N40") -> Path:
    return run(f"evaluate against=marks {READERS} {explainers} repeats=1 {settings}") / "marks.csv"


def transfer() -> None:
    explainers, found = trained(readers()), []
    for budget in ("E0+N40", "E75+N20"):
        for other in (
            "dataset=two_wiki",
            "dataset=hotpotqa",
            "topology.agents=6",
            "topology.agents=10",
        ):
            found += rows(against_marks(explainers, f"budget={budget} {other}"), setting=other)
    write_csv(Path("multihop_transfer.csv"), found)


def ablation() -> None:
    """Voters have no edges. Readers are alike and give no answers, so some parts cannot matter."""
    found = []
    for name, settings in VARIANTS.items():
        if name not in ("no prior", "no replayed votes"):
            marks = rows(against_marks(trained(readers(), settings)))
            found += (_cell(name, "two_wiki", row, "agents_kept") for row in marks)
        explainers = trained(SPECIALISTS_LABELS, settings)
        scores = rows(run(f"evaluate {explainers} labels={SPECIALISTS_HELD_OUT}") / "scores.csv")
        edges = (row for row in scores if (row["by"], row["part"]) == ("all", "edge"))
        found += (_cell(name, "specialists", row, "auc") for row in edges)
        if "layers" not in settings and "features" not in settings:
            for dataset in ("gsm8k", "mmlu_pro"):
                explainers = trained(voters("even", dataset, "train"), settings)
                line = f"{_voting('even', dataset, 'rest')} budget=E0+N40 repeats=1 {QUIET}"
                results = rows(run(f"evaluate {explainers} {line}") / "results.csv")
                found += (_cell(name, dataset, row, "delta") for row in results)
        write_csv(Path("ablation.csv"), [row for row in found if row["pruner"] == "explainer"])


def _cell(variant: str, dataset: str, row: Row, name: str) -> Row:
    figures = {
        key: row[name + end] for key, end in (("value", ""), ("low", "_low"), ("high", "_high"))
    }
    return {
        "variant": variant,
        "dataset": dataset,
        "pruner": row["pruner"],
        "measure": name,
    } | figures


def curve() -> None:
    """Both kinds of label get our training."""
    found = []
    for labeler, counts in {"paper": (3, 10, 30, 100), "fast": (3, 5, 8, 30, 500)}.items():
        for count in counts:
            labels = readers(count, labeler)
            calls = sum(label.calls_taken for label in read_labels(labels))
            about = {"labeler": labeler, "questions": count, "labelling_calls": calls}
            found += rows(against_marks(trained(labels)), **about)
    write_csv(Path("multihop_curve.csv"), [row for row in found if row["pruner"] == "explainer"])


def adaptive() -> None:
    explainers, found = trained(readers(), "model=adaptive"), []
    for budget in ("A55", "A65", "A70"):
        line = f"evaluate {READERS} {explainers} budget={budget} repeats=1 pruners=[marked] {QUIET}"
        found += rows(run(line) / "results.csv")
        write_csv(Path("multihop_adaptive.csv"), found)


def figure() -> None:
    _, (pruning, labelling) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    static = [row for row in rows(Path("multihop.csv")) if row["dataset"] == "two_wiki"]
    stepwise = rows(Path("multihop_adaptive.csv"))
    for found, pruner, name, marker in (
        (stepwise, "explainer", "explainer, adaptive", "o-"),
        (static, "explainer", "explainer, static", "s-"),
        (static, "similarity", "text similarity", "^-"),
        (static, "random", "random", "v-"),
        (static, "marked", "only the marked readers", "k*"),
        (static, "one_call", "one call with all the documents", "kD"),
    ):
        _plot(pruning, found, {"pruner": pruner}, "tokens_saved", "accuracy", marker, name)
    pruning.set(xlabel="Tokens saved (%)", ylabel="Questions solved (%)", ylim=(0, 104))
    for labeler, name, marker in (("fast", "our labels", "o-"), ("paper", "the paper's", "^-")):
        points, own = rows(Path("multihop_curve.csv")), {"labeler": labeler}
        _plot(labelling, points, own, "labelling_calls", "agents_kept", marker, name)
    labelling.set(xscale="log", xlabel="LLM calls spent on labels", ylim=(0, 104))
    labelling.set(ylabel="Needed readers all among 3 kept (%)")
    for axes in (pruning, labelling):
        axes.legend(frameon=False, loc="lower right", fontsize="small")
        axes.spines[["top", "right"]].set_visible(False)
    plt.suptitle("Five readers on 2WikiMultihopQA (marked: real texts, ideal readers)")
    plt.savefig("multihop.png", dpi=120)


def _plot(axes: Axes, found: list[Row], only: Row, x: str, y: str, marker: str, name: str) -> None:
    own = [row for row in found if only.items() <= row.items()]
    points = sorted((float(row[x]), float(row[y])) for row in own)
    axes.plot(*zip(*points, strict=True), marker, label=name)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (transfer, ablation, curve, adaptive, figure)}
    for name in sys.argv[1:]:
        studies[name]()
