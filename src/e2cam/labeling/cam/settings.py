"""The settings of `labeler=cam` and of `pipeline=`, and what a pipeline asks of a job."""

from collections.abc import Collection
from dataclasses import asdict, field, replace
from typing import Annotated, Literal, NoReturn, Self, get_args

from pydantic import Field

from e2cam.errors import E2camError, suggest
from e2cam.graph.budget import AnyBudget, Budget
from e2cam.io.bundled import PIPELINES
from e2cam.io.limits import ROUNDS
from e2cam.labeling.cam.pipeline import Pipeline, read_pipeline
from e2cam.labeling.labels import LabelProtocol
from e2cam.llm.calls import Sampling
from e2cam.runtime.runner import DEFAULT_BACKEND
from e2cam.settings import Count, Names, OneOrMany, Temperature, UserPath, Whole, checked, part
from e2cam.tasks.task import Task

Operator = Literal["llm", "comparison", "number", "signature", "name", "drop", "borrow"]


@checked
class CamOptions:
    name = "cam"

    # Tried in turn on each feature, until one's corruption passes the check.
    operators: Annotated[tuple[Operator, ...], Field(min_length=1), OneOrMany] = (
        "llm",
        "llm",
        *get_args(Operator),
    )
    # Finds contradictions; null: no check, as in the paper.
    nli: str | None = "cross-encoder/nli-deberta-v3-base"
    search: Literal["paper", "group", "exhaustive"] = "group"  # or paper, exhaustive
    max_executions: Count = 100  # for each problem; not for exhaustive
    max_size: Count = 5  # of a cause
    patience: Count = 10  # paper: so many sets in a row that do not fail end a size
    overlap: bool = False  # paper: true lets a larger cause share features with a smaller one
    # For the check of corruptions, and the paper's influence sets.
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    # A feature has changed below this similarity.
    threshold: Annotated[float, Field(ge=-1, le=1)] = 0.5
    audits: Whole = 2  # group: sets that are run although a larger one passed
    # Runs on fresh seeds of each cause, and of each set that lacks one of its features.
    confirm: Whole = 3
    paraphrases: Whole = 3  # runs of the control
    retest: bool = False  # run each cause again on a fresh seed: corrupted anew, and paraphrased
    fresh_temperature: Temperature = 0.7  # of those three kinds of run
    repetitions: Count = 1  # of the unperturbed run and of each omission
    omit_features: bool = True  # measure the effect of omitting each feature
    # Measure the effect of hiding each feature from each stage that reads it.
    hide_readings: bool = True
    baselines: bool = True  # also ask the LLM, and remove each stage
    ranking: Names = ()  # your own, most important first, for Kendall's τ

    def conditions(self, llm: str, sampling: Sampling, seed: int) -> LabelProtocol:
        """`sampling` is the coder's."""
        options = asdict(self) | {"operators": ",".join(self.operators)}
        del options["ranking"]  # which only the report reads
        return LabelProtocol(
            labeler=self.name,
            llm=llm,
            sampling=sampling,
            seed=seed,
            repetitions=self.repetitions,
            paired=True,
            options=tuple(options.items()),
        )

    @property
    def simulated(self) -> Self:
        """Simulated notes are no language. Only the simulator can corrupt one."""
        return replace(self, operators=("llm",) * 3, nli=None)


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


def code_tasks(tasks: list[Task]) -> list[Task]:
    if other := next((task for task in tasks if task.kind != "code"), None):
        raise E2camError(
            f"A pipeline writes programs, and {other.id} is no code task. Use dataset=humaneval, "
            "mbpp or codecontests, or a file with prompt, test and entry_point."
        )
    if other := next((task for task in tasks if task.documents), None):
        raise E2camError(f"A pipeline reads no documents. Put those of {other.id} in its prompt.")
    return tasks
