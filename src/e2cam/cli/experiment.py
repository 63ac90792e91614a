"""The settings of `e2cam reproduce`, and the `table` config group."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from e2cam.cli.datasets import DatasetName
from e2cam.cli.labelling import LabelerSettings
from e2cam.cli.session import SessionSettings
from e2cam.cli.settings import Budgets, Count, OneOrMany, Section, Temperature, UserPath
from e2cam.cli.topologies import DesignerName, TopologySettings
from e2cam.cli.tracking import WandbSettings
from e2cam.cli.train import UtilityChanges
from e2cam.designers.shapes import ShapeName
from e2cam.evaluation.plan import Control
from e2cam.explainer.options import Architecture, Schedule
from e2cam.graph.pruning import PruningRule

_Topology = Literal[DesignerName, ShapeName]
_Baseline = Literal["direct", "chain_of_thought", "self_consistency"]


class Table(Section):
    name: str
    title: str
    train_on: _Topology
    explainers: dict[str, UtilityChanges]  # by the name of their arm
    topologies: Annotated[tuple[_Topology, ...], Field(min_length=1), OneOrMany]
    agents: Annotated[tuple[Annotated[int, Field(ge=2)], ...], OneOrMany]
    budgets: Budgets
    controls: Annotated[tuple[Control, ...], OneOrMany]
    baselines: Annotated[tuple[_Baseline, ...], OneOrMany]
    figure: Literal["changes", "pareto", "curve"]

    @model_validator(mode="after")
    def _has_a_team_to_match(self) -> Self:
        if "random_tokens" in self.controls and "explainer" not in self.explainers:
            raise ValueError("random_tokens matches an explainer, and this table has none")
        return self


class Experiment(SessionSettings):
    table: Table
    datasets: Annotated[tuple[DatasetName, ...], Field(min_length=1), OneOrMany]
    topologies: dict[str, TopologySettings]
    stages_dir: UserPath
    seed: Annotated[int, Field(ge=0)]
    repeats: Count
    training_seeds: Count
    label_temperature: Temperature
    labeler: LabelerSettings
    budgets: Budgets
    pruning: PruningRule
    model: Architecture
    trainer: Schedule
    wandb: WandbSettings
