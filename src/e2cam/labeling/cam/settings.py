"""The `pipeline` config group, and what a pipeline asks of budgets and tasks."""

from collections.abc import Collection, Sequence
from dataclasses import field, replace
from typing import Annotated, Literal, NoReturn

from pydantic import Field

from e2cam.errors import E2camError, suggest
from e2cam.graph.budget import AnyBudget, Budget
from e2cam.io.bundled import PIPELINES
from e2cam.io.limits import ROUNDS
from e2cam.labeling.cam.pipeline import Pipeline, read_pipeline
from e2cam.runtime.runner import DEFAULT_BACKEND
from e2cam.settings import Count, UserPath, checked, part
from e2cam.tasks.datasets.benchmarks import Split
from e2cam.tasks.datasets.sources import Dataset
from e2cam.tasks.task import Task


@checked
class PipelineSettings:
    name: Literal["metagpt", "self_collaboration", "compact", "file"] = "metagpt"
    path: UserPath | None = None
    max_chars: Count | None = None  # caps each text feature; null: as the pipeline declares
    # Turns in which the coder mends code that fails the visible examples.
    runs_code: Annotated[int, Field(ge=1, le=ROUNDS.most)] | None = None
    backends: dict[str, str] = field(default_factory=dict)  # by stage, as in {design:large}

    def load(self, backends: Collection[str]) -> Pipeline:
        """`backends` names those that the command has besides its own."""
        if self.name == "file" and not self.path:
            raise E2camError("Give pipeline.path=FILE.")
        pipeline = read_pipeline(self.path or PIPELINES / f"{self.name}.yaml")
        stages = [stage.id for stage in pipeline.stages]
        for name in self.backends:
            if name not in stages:
                raise E2camError(f"{pipeline.name} has no stage {name!r}. {suggest(name, stages)}")
        pipeline = pipeline.assigned(self.backends)
        for stage in pipeline.stages:
            if stage.backend not in (DEFAULT_BACKEND, *backends):
                raise E2camError(
                    f"Stage {stage.id} needs the back end {stage.backend!r}. Add it, as in "
                    f"+llm@backends.{stage.backend}=server."
                )
        coder = replace(pipeline.coder, runs_code=self.runs_code or pipeline.coder.runs_code)
        max_chars = self.max_chars or pipeline.max_chars
        return replace(pipeline, stages=(*pipeline.planners, coder), max_chars=max_chars)


def _unchosen(value: object) -> NoReturn:
    raise ValueError("choose one first, as in pipeline=metagpt")


AnyPipeline = Annotated[PipelineSettings, part(PipelineSettings, _unchosen)]


def pipeline_budget(budget: AnyBudget) -> Budget:
    if not isinstance(budget, Budget):
        raise E2camError(
            f"budget={budget} is for teams, as `e2cam calibrate` is. Give a pipeline the "
            "percentages to remove, as in budget=E0+N20."
        )
    return budget


def code_tasks(dataset: Dataset, split: Split, limit: int | None) -> Sequence[Task]:
    tasks = dataset.load(dataset.split_for(split))[:limit]
    if other := next((task for task in tasks if task.kind != "code"), None):
        raise E2camError(
            f"A pipeline writes programs, and {other.id} is no code task. Use dataset=humaneval, "
            "mbpp or codecontests, or a file with prompt, test and entry_point."
        )
    if other := next((task for task in tasks if task.documents), None):
        raise E2camError(f"A pipeline reads no documents. Put those of {other.id} in its prompt.")
    return tasks
