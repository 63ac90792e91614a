"""Scores against labels that training never saw. It needs no LLM."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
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
from e2cam.graph.team import Part, Team
from e2cam.io.files import write_csv
from e2cam.labeling.label_file import read_labels

FORMAT = "e2cam-scores/1"
METRICS = {"auc": 0.0, "spearman": -1.0, "top_k": 0.0}  # with the lowest value of each
Row = dict[str, Any]
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HeldOut:
    examples: Sequence[Hindsight]
    scores: Mapping[str, Sequence[Sequence[Scores]]]  # by pruner, training seed and example

    def rows(self) -> Iterator[Row]:
        """Over all graphs, by data set and by team size; then, across its graphs, for each role."""
        groups: dict[str, list[Any]] = {
            "all": ["" for _ in self.examples],
            "dataset": [example.label.dataset for example in self.examples],
            "agents": [len(example.team.agents) for example in self.examples],
        }
        for part in PARTS:
            names = [name_of(e.team, item) for e in self.examples for item in parts(e.team, part)]
            roles, role_of_item = np.unique(names, return_inverse=True)
            for pruner in self.scores:
                by_graph = self._metrics(pruner, part)
                for by, values in groups.items():
                    yield from _rows(pruner, part, by, values, by_graph)
                by_role = self._metrics(pruner, part, role_of_item)
                yield from _rows(pruner, part, "role", roles.tolist(), by_role)

    def worst(self, pruner: str, count: int = 10) -> list[Row]:
        """The graphs whose useful agents and edges it ranks lowest."""
        auc = {part: self._metrics(pruner, part)["auc"].mean(0) for part in PARTS}
        cases: list[Row] = [
            {
                "dataset": e.label.dataset,
                "task_id": e.label.task_id,
                "part": part,
                "auc": float(value),
                "question": e.label.question,
            }
            for part in PARTS
            for e, value in zip(self.examples, auc[part], strict=True)
            if not np.isnan(value)
        ]
        return sorted(cases, key=lambda case: case["auc"])[:count]

    def _metrics(self, pruner: str, part: PartKind, groups: Any = None) -> dict[str, Floats]:
        """A row for each training seed, and a column for each graph or other group."""
        effects, graph = (
            np.array(
                [
                    (np.nan if item == e.team.output else e.effects.get(item, np.nan), index)
                    for index, e in enumerate(self.examples)
                    for item in parts(e.team, part)
                ]
            )
            .reshape(-1, 2)
            .T
        )
        size = len(self.examples) if groups is None else int(groups.max(initial=-1)) + 1
        known, found = ~np.isnan(effects), []
        for training in self.scores[pruner]:
            merged = (
                ({**s.agents, **s.edges}, e.team)
                for s, e in zip(training, self.examples, strict=True)
            )
            scores = np.array([own[item] for own, team in merged for item in parts(team, part)])
            within = graph.astype(int) if groups is None else groups
            found.append(ranking_metrics(scores[known], effects[known], within[known], size))
        return {name: np.array([metrics[name] for metrics in found]) for name in METRICS}


def parts(team: Team, kind: PartKind) -> Sequence[Part]:
    return team.agent_ids if kind == "node" else team.edges


def _rows(
    pruner: str, part: str, by: str, groups: Sequence[Any], found: Mapping[str, Floats]
) -> Iterator[Row]:
    """`groups` has the group of each column. One with no signal in any gets no row."""
    for group in sorted(set(groups)):
        if (chosen := (np.array(groups) == group) & ~np.isnan(found["auc"][0])).any():
            row = {"pruner": pruner, "part": part, "by": by, "group": group, "n": int(chosen.sum())}
            for name, lowest in METRICS.items():
                row |= mean_of_strata([found[name][:, chosen]], lowest, 1).columns(name)
            yield row | {"format": FORMAT}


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
    held_out = HeldOut(examples, scores)
    rows, worst = list(held_out.rows()), held_out.worst("explainer")
    if rows:
        write_csv(folder / "scores.csv", rows)
        write_csv(folder / "worst.csv", [case | {"format": FORMAT} for case in worst])
    return rows, worst
