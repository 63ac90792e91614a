"""The adaptive explainer beside each simple rule, at that rule's own cost. It needs no model.

    e2cam reproduce table=adaptive out=adaptive
    python matched_cost.py adaptive

A budget only comes near a cost, so this replays the test questions at every threshold. It also
replays the even teams without two parts of the policy. The rows go to matched_cost.csv.
"""

import csv
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest.mock import patch

import numpy as np

import e2cam
from e2cam.explainer.hindsight import Hindsight
from e2cam.explainer.policy import THRESHOLDS, Said
from e2cam.explainer.role_averages import role_of
from e2cam.explainer.thresholds import bisections, costs_of
from e2cam.explainer.trained import TrainedExplainer
from e2cam.io.files import write_csv
from e2cam.labeling.label_file import read_labels

RULES = ("two_agree", "first_readable", "logistic_stop")
VARIANTS = {
    "default": patch.dict({}),
    "no discount on later answers": patch("e2cam.explainer.trained._NET", 1),
    "no costs from the run so far": patch("e2cam.explainer.policy.sqrt", lambda _: 1),
}


def curve(explainer: TrainedExplainer, labels: Sequence[Hindsight]) -> tuple[np.ndarray, ...]:
    """Percentages of the tokens saved and of the questions solved, in the order of savings."""
    explainer.policy.cache_clear()
    whole, spent, solved = 0.0, np.zeros(len(THRESHOLDS)), np.zeros(len(THRESHOLDS))
    for known in labels:
        policy = explainer.policy(known.team, known.label.question)
        runs, right = dict[int, Said](), dict[int, bool]()
        for index in bisections(runs, len(THRESHOLDS)):
            (*_, last), runs[index] = policy.replayed(known, THRESHOLDS[index])
            right[index] = last.answer is not None and bool(runs[index][last.answer].correct)
        whole += policy.spent(known.whole)
        spent += costs_of(policy, runs)
        solved += np.interp(range(len(THRESHOLDS)), *zip(*sorted(right.items()), strict=True))
    savings, first = np.unique(np.maximum.accumulate(1 - spent / whole), return_index=True)
    return 100 * savings, 100 * solved[first] / len(labels)


def compared(table: Path, team: str, dataset: str) -> Iterator[dict[str, object]]:
    line = f"llm=recorded topology={team} dataset={dataset} dataset.split=rest limit=2000"
    folder = e2cam.run("label", *line.split(), "labeler.repetitions=1", "labeler.joint=false")
    labels = list(map(Hindsight, read_labels(folder.folder)))
    folders = json.loads((table / "stages.json").read_text())["explainers"]["explainer"]
    roles = set(map(role_of, labels[0].team.agents))
    explainers = [TrainedExplainer.load(Path(folder)) for folder in folders]
    explainers = [own for own in explainers if set(own.card.roles) == roles]
    results = csv.DictReader((table / "results.csv").read_text().splitlines())
    own = [row for row in results if (row["topology"], row["dataset"]) == (team, dataset)]
    rivals = {
        (row["pruner"], float(row["tokens_saved"])): float(row["accuracy"])
        for row in own
        if row["pruner"] in RULES
    }
    rivals["none", 50] = next(float(row["accuracy"]) for row in own if row["pruner"] == "none")
    for variant in VARIANTS if team == "even" else ["default"]:
        with VARIANTS[variant]:
            curves = [curve(explainer, labels) for explainer in explainers]
        for (rival, saved), accuracy in rivals.items():
            yield {
                "variant": variant,
                "topology": team,
                "dataset": dataset,
                "against": rival,
                "tokens_saved": saved,
                "lead": np.mean([np.interp(saved, *own) for own in curves]) - accuracy,
                "most_saved": np.mean([savings[-1] for savings, _ in curves]),
            }


if __name__ == "__main__":
    found = []
    for team in ("even", "uneven"):
        for dataset in ("gsm8k", "math", "mmlu_pro"):
            found += compared(Path(sys.argv[1]), team, dataset)
            write_csv(Path("matched_cost.csv"), found)
