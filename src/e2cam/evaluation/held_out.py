"""Scores against labels that training never saw. It needs no LLM."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from e2cam.errors import E2camError
from e2cam.evaluation.statistics import mean_of_strata
from e2cam.explainer.hindsight import Hindsight
from e2cam.explainer.metrics import ranking_metrics
from e2cam.explainer.options import UtilityChanges
from e2cam.explainer.ranks import Floats
from e2cam.explainer.role_averages import name_of
from e2cam.explainer.selection import usable_labels
from e2cam.explainer.targets import PARTS, PartKind
from e2cam.explainer.trained import TrainedExplainer
from e2cam.graph.budget import AnyBudget
from e2cam.graph.pruning import Scores
from e2cam.io.files import write_csv
from e2cam.labeling.label_file import read_labels

FORMAT = "e2cam-scores/1"
METRICS = {"auc": 0.0, "spearman": -1.0, "top_k": 0.0}  # with the lowest value of each
_WORST = 10
Row = dict[str, Any]
_log = logging.getLogger(__name__)


def score_held_out(
    explainers: Sequence[TrainedExplainer],
    labels: Sequence[Path],
    budget: AnyBudget,
    folder: Path,
    changes: UtilityChanges = UtilityChanges(),
) -> tuple[list[Row], list[Row]]:
    """The rows of scores.csv and of worst.csv, which are written to `folder`."""
    every = list(map(Hindsight, usable_labels(map(read_labels, labels), changes)))
    examples = [e for e in every if not any(x.count_seen([e.label.question]) for x in explainers)]
    if len(examples) < len(every):
        _log.warning(
            "%d graph(s) are left out: training saw their tasks.", len(every) - len(examples)
        )
    if not any(example.has_signal for example in examples):
        raise E2camError("No held-out label has any signal to score against. Label other tasks.")
    teams, questions = [e.team for e in examples], [e.label.question for e in examples]
    scores = {"explainer": [x.score(teams, questions, budget) for x in explainers]}
    if averages := explainers[0].card.role_averages:
        scores["role_averages"] = [list(map(averages.scores, teams))]
    rows, cases = list[Row](), list[Row]()
    for part, (pruner, by_seed) in product(PARTS, scores.items()):
        for by, groups, found in _metrics(examples, part, by_seed):
            rows += _rows({"pruner": pruner, "part": part, "by": by}, groups, found)
            if (pruner, by) == ("explainer", "all"):
                cases += [
                    {"dataset": e.label.dataset, "task_id": e.label.task_id, "part": part}
                    | {"auc": float(auc), "question": e.label.question}
                    for e, auc in zip(examples, found["auc"].mean(0), strict=True)
                    if not np.isnan(auc)
                ]
    worst = sorted(cases, key=lambda case: case["auc"])[:_WORST]
    if rows:
        write_csv(folder / "scores.csv", rows)
        write_csv(folder / "worst.csv", [case | {"format": FORMAT} for case in worst])
    return rows, worst


def _metrics(
    examples: Sequence[Hindsight], part: PartKind, by_seed: Sequence[Sequence[Scores]]
) -> Iterator[tuple[str, Sequence[Any], dict[str, Floats]]]:
    """Within each graph, grouped in three ways; then, across its graphs, for each role.

    A metric has a row for each training seed, and a column for each entry of the groups.
    """
    known = [
        (index, item)
        for index, e in enumerate(examples)
        for item in (e.team.agent_ids if part == "node" else e.team.edges)
        if item != e.team.output and not np.isnan(e.effects.get(item, np.nan))
    ]
    effects = np.array([examples[index].effects[item] for index, item in known])
    merged = ([s.by_part for s in scores] for scores in by_seed)
    seeds = [np.array([scores[index][item] for index, item in known]) for scores in merged]

    def within(groups: Any, count: int) -> dict[str, Floats]:
        found = [ranking_metrics(own, effects, np.array(groups, int), count) for own in seeds]
        return {name: np.array([metrics[name] for metrics in found]) for name in METRICS}

    by_graph = within([index for index, _ in known], len(examples))
    yield "all", [""] * len(examples), by_graph
    yield "dataset", [example.label.dataset for example in examples], by_graph
    yield "agents", [len(example.team.agents) for example in examples], by_graph
    names = [name_of(examples[index].team, item) for index, item in known]
    roles, role_of_item = np.unique(names, return_inverse=True)
    yield "role", roles.tolist(), within(role_of_item, len(roles))


def _rows(names: Row, groups: Sequence[Any], found: Mapping[str, Floats]) -> Iterator[Row]:
    """A group with no signal in any of its columns gets no row."""
    for group in sorted(set(groups)):
        if (chosen := (np.array(groups) == group) & ~np.isnan(found["auc"][0])).any():
            row = names | {"group": group, "n": int(chosen.sum())}
            for name, lowest in METRICS.items():
                row |= mean_of_strata([found[name][:, chosen]], lowest, 1).columns(name)
            yield row | {"format": FORMAT}
