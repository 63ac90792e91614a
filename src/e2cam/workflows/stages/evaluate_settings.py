"""The settings of `e2cam evaluate`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from e2cam.labeling.e2.options import LabelerOptions, PaperOptions
from e2cam.plugins import Spec
from e2cam.workflows.output.tracking import WandbSettings
from e2cam.workflows.settings.common import IF_SET, AnyBudgetText, Count, OneOrMany, Paths
from e2cam.workflows.settings.pipelines import PipelineSettings, pipeline_budget
from e2cam.workflows.stages.evaluating import ExplainerSettings
from e2cam.workflows.stages.workload import ShardSettings, WorkloadSettings


class Settings(WorkloadSettings, ExplainerSettings, ShardSettings):
    explainer: Paths
    budget: AnyBudgetText
    pruners: Annotated[tuple[str, ...], OneOrMany] = ()
    pruner: Annotated[dict[str, Spec], IF_SET] = Field(default_factory=dict)
    max_steps: Annotated[Count | None, IF_SET] = None
    labels: Annotated[Paths | None, IF_SET] = None
    pipeline: PipelineSettings | None = None
    repair: Count | None = None
    repeats: Count
    labeler: LabelerOptions = PaperOptions()
    wandb: WandbSettings | None = None

    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        if self.pipeline:
            pipeline_budget(self.budget)
        return self
