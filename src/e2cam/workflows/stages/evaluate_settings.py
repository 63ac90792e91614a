"""The settings of `e2cam evaluate`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from e2cam.errors import E2camError
from e2cam.labeling.e2.options import LabelerOptions, PaperOptions
from e2cam.plugins import Spec
from e2cam.workflows.output.tracking import WandbSettings
from e2cam.workflows.settings.common import IF_SET, AnyBudgetText, Count, OneOrMany, Paths, UserPath
from e2cam.workflows.settings.pipelines import PipelineSettings, pipeline_budget
from e2cam.workflows.stages.evaluating import ExplainerSettings
from e2cam.workflows.stages.workload import ShardSettings, WorkloadSettings


class Settings(WorkloadSettings, ExplainerSettings, ShardSettings):
    explainer: Annotated[tuple[UserPath, ...], OneOrMany]
    against: Literal["marks"] | None = None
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
        if not (self.explainer or (self.against and self.labels)):
            raise E2camError("Give explainer=DIR, the output folder of `e2cam train`.")
        if self.pipeline:
            pipeline_budget(self.budget)
        return self
