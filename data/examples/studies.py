"""The explainer's studies in docs/results.md, each over five training seeds. None needs a model.

    python studies.py transfer ablation curve adaptive

Each writes its rows into the current folder, and resumes when repeated.
"""

import csv
import sys
from pathlib import Path

import e2cam
from e2cam.io.bundled import SPECIALISTS_HELD_OUT, SPECIALISTS_LABELS
from e2cam.io.files import write_csv
from e2cam.labeling.label_file import read_labels

QUIET = "wandb.mode=disabled"
READERS = "llm=simulated topology=readers dataset=two_wiki"
VOTERS = "llm=recorded topology=even dataset=gsm8k"
VARIANTS = {
    "default": "",
    "no message passing": "model.layers=0",
    "no relations between agents": "features.between_agents=false",
    "neither": "model.layers=0 features.between_agents=false",
    "no prior": "module.prior=false",
    "no replayed votes": "target=utility",
}


def run(line: str) -> Path:
    return e2cam.run(*line.split()).folder


def rows(path: Path, **more: object) -> list[dict[str, object]]:
    return [more | row for row in csv.DictReader(path.read_text().splitlines())]


def trained(labels: Path, settings: str = "") -> str:
    folders = (run(f"train labels={labels} seed={seed} {settings} {QUIET}") for seed in range(5))
    return f"explainer=[{','.join(map(str, folders))}]"


def readers(count: int = 500, labeler: str = "fast") -> Path:
    return run(f"label {READERS} labeler={labeler} limit={count}")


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
    voters, found = run(f"label {VOTERS} dataset.split=train limit=600"), []
    for name, settings in VARIANTS.items():
        if name not in ("no prior", "no replayed votes"):  # readers are alike, and give no answers
            marks = rows(against_marks(trained(readers(), settings)))
            found += (_cell(name, "two_wiki", row, "agents_kept") for row in marks)
        if name in ("default", "neither", "no prior"):
            explainers = trained(SPECIALISTS_LABELS, settings)
            scores = rows(
                run(f"evaluate {explainers} labels={SPECIALISTS_HELD_OUT}") / "scores.csv"
            )
            edges = (row for row in scores if (row["by"], row["part"]) == ("all", "edge"))
            found += (_cell(name, "specialists", row, "auc") for row in edges)
        if "layers" not in settings and "features" not in settings:  # voters have no edges
            line = f"{VOTERS} dataset.split=rest budget=E0+N40 repeats=1 {QUIET}"
            results = rows(run(f"evaluate {trained(voters, settings)} {line}") / "results.csv")
            found += (_cell(name, "gsm8k", row, "delta") for row in results)
        write_csv(Path("ablation.csv"), [row for row in found if row["pruner"] == "explainer"])


def _cell(variant: str, dataset: str, row: dict[str, object], name: str) -> dict[str, object]:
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
    for labeler, counts in {"paper": (10, 30, 100), "fast": (3, 10, 30, 500)}.items():
        for count in counts:
            labels = readers(count, labeler)
            calls = sum(label.calls_taken for label in read_labels(labels))
            about = {"labeler": labeler, "questions": count, "labelling_calls": calls}
            found += rows(against_marks(trained(labels)), **about)
    write_csv(Path("multihop_curve.csv"), [row for row in found if row["pruner"] == "explainer"])


def adaptive() -> None:
    explainers, found = trained(readers(), "model=adaptive"), []
    for budget in ("A62", "A68"):
        line = f"evaluate {READERS} {explainers} budget={budget} repeats=1 pruners=[marked] {QUIET}"
        found += rows(run(line) / "results.csv")
        write_csv(Path("multihop_adaptive.csv"), found)


if __name__ == "__main__":
    for study in sys.argv[1:]:
        {"transfer": transfer, "ablation": ablation, "curve": curve, "adaptive": adaptive}[study]()
