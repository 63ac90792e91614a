"""How well two labellings of the same graphs agree."""

import logging

from e2cam.errors import E2camError
from e2cam.evaluation.agreement import measure_agreement, shared_graphs
from e2cam.graph.budget import BudgetText
from e2cam.io.console import say
from e2cam.io.files import write_csv
from e2cam.io.locks import exclusive
from e2cam.labeling.label_file import read_labels
from e2cam.report.tables import rows_table
from e2cam.settings import Paths
from e2cam.workflows.command import USUAL_BUDGET, CommandSettings, Result

_FORMAT = "e2cam-agreement/1"
_log = logging.getLogger(__name__)


class AgreementSettings(CommandSettings):
    command = "agreement"

    labels: Paths  # two label folders with the same tasks and teams
    budget: BudgetText = USUAL_BUDGET  # at which the kept edges and agents are compared


def run(settings: AgreementSettings) -> Result:
    if len(settings.labels) != 2:
        raise E2camError("Give two label folders, as in 'labels=[runs/seed0,runs/seed1]'.")
    first, second = map(read_labels, settings.labels)
    if any(label.intervention != "remove" for label in (*first, *second)):
        raise E2camError("This compares labels of teams. For CAM's rankings, see labeler.ranking.")
    pairs = shared_graphs(first, second)
    if not pairs:
        raise E2camError(
            "The two folders share no finished graph. Label the same tasks and teams twice, with "
            "another seed=N or another model."
        )
    if any(one.conditions == other.conditions for one, other in pairs):
        _log.warning("Both labellings have the same model and seed, so they share their replies.")
    llms = " and ".join(dict.fromkeys(label.conditions.llm for pair in pairs for label in pair))
    found = measure_agreement(pairs, settings.budget)
    setting = {"llm": llms, "budget": str(settings.budget), "shared_graphs": len(pairs)}
    folder = settings.folder("labels")
    rows = [setting | figure | {"format": _FORMAT} for figure in found]
    with exclusive(folder), settings.replacing(folder) as draft:
        write_csv(draft / "agreement.csv", rows)
    shown = [row | {"value_low": row["low"], "value_high": row["high"]} for row in found]
    keys = ("part", "measure", "graphs", "value", "chance")
    say(rows_table(f"{llms}\n{len(pairs):,} shared graphs, {settings.budget}", shown, keys))
    say(f"The figures are in {folder / 'agreement.csv'}")
    return Result(folder, value=rows)
