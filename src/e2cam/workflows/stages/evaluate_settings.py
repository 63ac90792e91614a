"""The settings of `e2cam evaluate`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from e2cam.errors import E2camError
from e2cam.evaluation.plan import EXPLAINER, MARKED
from e2cam.labeling.cam.options import CamOptions
from e2cam.labeling.cam.settings import AnyPipeline, pipeline_budget
from e2cam.labeling.e2.options import PaperOptions
from e2cam.plugins import Spec
from e2cam.pruners.rules import rules_for
from e2cam.settings import Count, Names, OneOrMany, Paths, UserPath
from e2cam.workflows.command import USUAL_BUDGET, AnyBudgetText
from e2cam.workflows.output.tracking import WandbSettings
from e2cam.workflows.stages.evaluating import ExplainerSettings
from e2cam.workflows.stages.labelling import AnyLabelerOptions
from e2cam.workflows.stages.workload import ShardSettings

TWIN, CAUSAL = "no_message_passing", "causal"


class EvaluateSettings(ShardSettings, ExplainerSettings):
    command = "evaluate"

    # The output folder of `e2cam train`, or a list with one for each training seed.
    explainer: Annotated[tuple[UserPath, ...], OneOrMany] = ()
    budget: AnyBudgetText = USUAL_BUDGET  # edges and agents to remove; or T0.4, A50 or auto
    max_steps: Count | None = None  # under an adaptive budget: the most calls in sequence
    repeats: Count = 3
    pruners: Names = ()  # besides the usual ones; docs/evaluating.md lists them
    # Your own, as in +pruner.mine._target_=my_package.MyPruner.
    pruner: dict[str, Spec] = Field(default_factory=dict)
    labeler: AnyLabelerOptions = PaperOptions()  # for the causal pruner
    labels: Paths | None = None  # held-out labels: score the explainer against them, with no LLM
    against: Literal["marks"] | None = None  # score against the tasks' marks, with no LLM
    pipeline: AnyPipeline | None = None  # to prune its features in place of a team
    repair: Count | None = None  # with a pipeline: repair so many features of each failed run
    wandb: WandbSettings | None = WandbSettings()

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        if not (self.explainer or (self.against and self.labels)):
            raise E2camError("Give explainer=DIR, the output folder of `e2cam train`.")
        if isinstance(self.labeler, CamOptions):
            raise E2camError("labeler=cam is for `e2cam label`. Leave it out here.")
        if self.pipeline:
            pipeline_budget(self.budget)
        if self.pipeline and self.pruners:
            raise E2camError("`pruners` is for teams. A pipeline has arms of its own.")
        if self.repair and not self.pipeline:
            raise E2camError("`repair` is for pipelines. Add one, as in pipeline=metagpt.")
        rules_for(self.budget, self.rules, has_averages=True)  # refuses a misspelt name at once
        return self

    @property
    def rules(self) -> list[str]:
        return [name for name in self.pruners if name not in (EXPLAINER, MARKED, TWIN, CAUSAL)]
