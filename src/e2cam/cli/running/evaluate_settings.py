"""The settings of `e2cam evaluate`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from e2cam.cli.config.pipelines import PipelineSettings, pipeline_budget
from e2cam.cli.config.settings import AnyBudgetText, Count, OneOrMany, Paths
from e2cam.cli.running.tracking import WandbSettings
from e2cam.cli.running.workload import WorkloadSettings
from e2cam.labeling.e2.options import LabelerOptions
from e2cam.plugins import Spec


class Settings(WorkloadSettings):
    explainer: Paths
    budget: AnyBudgetText
    pruners: Annotated[tuple[str, ...], OneOrMany]
    pruner: dict[str, Spec] = Field(default_factory=dict)
    max_steps: Count | None = None
    trust_code: bool = False
    labels: Paths | None = None
    pipeline: PipelineSettings | None = None
    repair: Count | None
    repeats: Count
    labeler: LabelerOptions
    wandb: WandbSettings

    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        if self.pipeline:
            pipeline_budget(self.budget)
        return self
