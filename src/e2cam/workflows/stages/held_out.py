"""Scoring explainers against held-out labels."""

import logging
from collections.abc import Sequence
from pathlib import Path

from e2cam.errors import E2camError
from e2cam.evaluation.held_out import FORMAT, HeldOut, Row
from e2cam.explainer.data import read_examples
from e2cam.explainer.options import UtilityChanges
from e2cam.explainer.trained import TrainedExplainer
from e2cam.graph.budget import AnyBudget
from e2cam.io.files import write_csv

SCORES_FILE, WORST_FILE = "scores.csv", "worst.csv"
_log = logging.getLogger(__name__)


def score_held_out(
    explainers: Sequence[TrainedExplainer],
    labels: Sequence[Path],
    budget: AnyBudget,
    folder: Path,
    changes: UtilityChanges = UtilityChanges(),
) -> tuple[list[Row], list[Row]]:
    """The rows of scores.csv and of worst.csv, which are written to `folder`.

    Those of `explainer` measure its network, even where it prunes by role averages.
    """
    every = read_examples(labels, changes)
    examples = [e for e in every if not any(x.count_seen([e.question]) for x in explainers)]
    if len(examples) < len(every):
        _log.warning(
            "%d graph(s) are left out: training saw their tasks.", len(every) - len(examples)
        )
    if not any(example.has_signal for example in examples):
        raise E2camError("No held-out label has any signal to score against. Label other tasks.")
    teams, questions = [e.team for e in examples], [e.question for e in examples]
    scores = {
        "explainer": [x.without_fallback().score(teams, questions, budget) for x in explainers]
    }
    if averages := explainers[0].card.role_averages:
        scores["role_averages"] = [list(map(averages.scores, teams))]
    held_out = HeldOut(examples, scores)
    rows, worst = list(held_out.rows()), held_out.worst("explainer")
    if rows:
        write_csv(folder / SCORES_FILE, rows)
        write_csv(folder / WORST_FILE, [case | {"format": FORMAT} for case in worst])
    return rows, worst
