"""The settings of `e2cam evaluate`."""

from typing import Annotated, Literal, Self

from pydantic import PlainSerializer, PlainValidator, model_validator

from e2cam.attribution.options import LabelerOptions
from e2cam.cli.pipelines import PipelineSettings
from e2cam.cli.settings import Count, OneOrMany, Paths
from e2cam.cli.tracking import WandbSettings
from e2cam.cli.workload import WorkloadSettings
from e2cam.errors import E2camError
from e2cam.evaluation.plan import Control
from e2cam.graph.budget import AnyBudget, Budget, parse_budget

AnyBudgetText = Annotated[
    AnyBudget, PlainValidator(lambda value: parse_budget(str(value))), PlainSerializer(str)
]
_Arm = Literal["explainer", Control, "no_message_passing", "causal"]


class Settings(WorkloadSettings):
    explainer: Paths
    budget: AnyBudgetText
    pruners: Annotated[tuple[_Arm, ...], OneOrMany]
    pipeline: PipelineSettings | None = None
    repair: Count | None
    repeats: Count
    labeler: LabelerOptions
    wandb: WandbSettings

    @property
    def shares(self) -> Budget:
        """The budget of a pipeline."""
        if not isinstance(self.budget, Budget):
            raise E2camError(
                f"budget={self.budget} is for teams, as `e2cam calibrate` is. Give a pipeline the "
                "percentages to remove, as in budget=E0+N20."
            )
        return self.budget

    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        if self.pipeline:
            _ = self.shares
        return self
