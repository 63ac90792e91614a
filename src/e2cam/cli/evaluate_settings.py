"""The settings of `e2cam evaluate`."""

from typing import Annotated, Literal

from e2cam.cli.labelers import LabelerSettings
from e2cam.cli.pipelines import PipelineSettings
from e2cam.cli.settings import BudgetText, Count, OneOrMany, Paths
from e2cam.cli.tracking import WandbSettings
from e2cam.cli.workload import WorkloadSettings
from e2cam.evaluation.plan import Control

_Arm = Literal["explainer", Control, "no_message_passing", "causal"]


class Settings(WorkloadSettings):
    explainer: Paths
    budget: BudgetText
    pruners: Annotated[tuple[_Arm, ...], OneOrMany]
    pipeline: PipelineSettings | None = None
    repair: Count | None
    repeats: Count
    labeler: LabelerSettings
    wandb: WandbSettings
