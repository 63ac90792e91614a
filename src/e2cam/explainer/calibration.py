"""calibration.json: the budget that `auto` stands for, and what it holds for."""

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, PlainSerializer, PlainValidator

from e2cam.errors import E2camError
from e2cam.explainer.scope import Scope, Use, differences, traits_of
from e2cam.graph.budget import NO_PRUNING, Adaptive, Cut, parse_budget
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id
from e2cam.io.files import read_card, write_atomically

FORMAT, _OLD_FORMAT = "e2cam-calibration/2", "e2cam-calibration/1"
FILE_NAME = "calibration.json"


def _cut(value: object) -> Cut:
    with suppress(E2camError):
        if not isinstance(budget := parse_budget(str(value)), str):
            return budget
    raise ValueError("not a budget such as E25+N20 or T0.4")


class Calibration(BaseModel):
    format: str = FORMAT
    weights_sha256: str
    budget: Annotated[Cut, PlainValidator(_cut), PlainSerializer(str)]
    max_drop: float  # points of accuracy
    confidence: float
    scope: Scope
    questions: tuple[str, ...]  # digests of those that it used

    def check(self, use: Use, gauges: Iterable[str] = ()) -> None:
        """Refuses a use that the promise does not cover."""
        budget, then = self.budget, self.scope
        if budget == NO_PRUNING:
            return
        steps = budget.max_steps if isinstance(budget, Adaptive) else None
        prices = use.prices if isinstance(budget, Adaptive) else {}  # no other reads a back end's
        teams = {team.without_documents() for team in use.teams}
        unlike = {name for t in teams for name in differences(then.team, traits_of(t, prices))}
        if then.graph_id:  # one team is known by its graph, wherever its file lies
            is_other = any(graph_id(team) != then.graph_id for team in teams)
        else:
            is_other = bool(teams and differences(then.topology, use.topology or {}))
        team = "another team" if then.graph_id else "the teams that its topology proposed"
        sampling = differences(then.sampling, vars(use.sampling)) if use.sampling else []
        changes = {
            f"the model {then.llm}": use.llm not in (None, then.llm),
            "the sampling " + " ".join(f"{k}={then.sampling[k]}" for k in sampling): sampling,
            team + f" (unlike this in {', '.join(sorted(unlike))})" * bool(unlike): unlike
            or is_other,
            f"max_steps={steps or 'null'}": use.max_steps not in (None, steps),
            "thresholds that were since set anew": not unlike and {*gauges} - {*then.gauges},
        }
        if found := " and ".join(name for name, differs in changes.items() if differs):
            more = ""
            if use.max_steps and isinstance(budget, Adaptive):
                more = f" budgets={Adaptive(budget.share, use.max_steps)}"
            raise E2camError(
                f"`auto` was calibrated with {found}, so its promise does not hold here. Run "
                f"`e2cam calibrate{more}` with this model, team and tasks. To go on with no "
                f"promise, give the budget {budget}."
            )

    def vouching_for(self, pruned: Team) -> Team:
        """An equal team that remembers its promise, for a framework that gives it a model."""
        vars(own := copy(pruned))["calibration"] = self
        return own

    def save(self, folder: Path) -> None:
        write_atomically(folder / FILE_NAME, self.model_dump_json(indent=2) + "\n")

    @classmethod
    def load(cls, folder: Path) -> "Calibration | None":
        if not (folder / FILE_NAME).exists():
            return None
        fix = "Run `e2cam calibrate` again."
        return read_card(folder / FILE_NAME, cls, FORMAT, fix, _upgraded)


def _upgraded(stored: Any) -> Any:
    """Version 1 lacks only what has a default."""
    is_old = isinstance(stored, dict) and stored.get("format") == _OLD_FORMAT
    return stored | {"format": FORMAT} if is_old else stored
