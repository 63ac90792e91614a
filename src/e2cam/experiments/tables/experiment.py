"""The settings of `e2cam reproduce`, and the `table` config group."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from e2cam.designers.options import DesignerName
from e2cam.designers.shapes import ShapeName
from e2cam.designers.topology import AnyTopology
from e2cam.errors import E2camError
from e2cam.explainer.options import TrainingOptions, UtilityChanges
from e2cam.graph.budget import AUTO, Budget, Budgets, Threshold
from e2cam.io.bundled import CONF
from e2cam.labeling.cam.settings import AnyPipeline
from e2cam.plugins import Spec
from e2cam.settings import Count, Names, OneOrMany, Section, Temperature, UserPath, Whole
from e2cam.tasks.datasets.benchmarks import Split
from e2cam.tasks.datasets.sources import Dataset, DatasetName, dataset_named, has_contest_sample
from e2cam.workflows.command import USUAL_BUDGET, AnyBudgetText
from e2cam.workflows.label import AnyLabelerOptions
from e2cam.workflows.session import Sharded
from e2cam.workflows.tracking import WandbSettings

_Topology = Literal[DesignerName, ShapeName, "even", "uneven", "readers"]
_GivenOnly = BeforeValidator(lambda paths: {k: v for k, v in dict(paths).items() if v is not None})
_Baseline = Literal["direct", "chain_of_thought", "self_consistency"]


class E2Table(Section):
    method: Literal["e2"] = "e2"
    name: str
    title: str
    train_on: _Topology | None = "g_designer"  # whose graphs are labelled; null: each one's own
    splits: tuple[Split, Split] = ("calibration", "test")  # to label, and to evaluate
    train_datasets: Annotated[tuple[DatasetName, ...], OneOrMany] = ()  # empty: those tested
    test_limit: Count | None = None  # the most test tasks of a data set
    paper_labels: Whole = 0  # on so many tasks with marks, compare the paper's labels with ours
    fidelity: bool = False  # true: label with no gold answers
    fast_labels: bool = True  # add a row with our labels and training
    # By arm: the changes to labeler.* that it learns from.
    explainers: dict[str, UtilityChanges] = Field(default_factory=dict)
    topologies: Annotated[tuple[_Topology, ...], Field(min_length=1), OneOrMany] = ("g_designer",)
    # Team sizes to test. Empty: the topology's own.
    agents: Annotated[tuple[Annotated[int, Field(ge=2)], ...], OneOrMany] = ()
    budgets: Annotated[tuple[AnyBudgetText, ...], Field(min_length=1), OneOrMany] = (USUAL_BUDGET,)
    controls: Names = ()  # more pruners, as `e2cam evaluate` names them
    baselines: Annotated[tuple[_Baseline, ...], OneOrMany] = ()
    figure: Literal["changes", "pareto", "curve", "panels"] = "changes"

    @model_validator(mode="after")
    def _has_the_explainers_it_needs(self) -> Self:
        if "random_tokens" in self.controls and "explainer" not in self.explainers:
            raise ValueError("random_tokens matches an explainer, and this table has none")
        if AUTO in self.budgets:
            raise ValueError("a table calibrates nothing, so list budgets such as E25+N20 for auto")
        if any(isinstance(b, Threshold) for b in self.budgets) and not self.explainers:
            raise ValueError("a threshold cuts an explainer's scores, and this table has none")
        if self.train_datasets and not self.train_on:
            raise ValueError("train_datasets needs train_on, the topology to label them with")
        return self


class CamTable(Section):
    method: Literal["cam"]
    name: Literal[
        "cam_importance",
        "cam_interactions",
        "cam_repair",
        "cam_pruning",
        "cam_hybrid",
        "cam_amortized",
    ]
    title: str
    pipelines: Annotated[Names, Field(min_length=1)] = ("metagpt",)
    # For pruning: 2, 4 and 8 of 12 features.
    budgets: Budgets = tuple(map(Budget.parse, ("E0+N17", "E0+N33", "E0+N67")))
    repaired: Count = 3  # features
    pairs: Count = 2  # checked for consistency
    stages: Count = 2  # in which other back ends are tried


class Experiment(TrainingOptions, Sharded):
    command = "reproduce"

    table: Annotated[E2Table | CamTable, Field(discriminator="method")]
    datasets: Annotated[tuple[DatasetName, ...], Field(min_length=1), OneOrMany]
    # Your own file for a data set, as in paths.gsm8k=FILE, which is split in two.
    paths: Annotated[dict[DatasetName, UserPath], _GivenOnly] = Field(default_factory=dict)
    topologies: dict[str, AnyTopology]
    pipelines: dict[str, AnyPipeline]
    # Labels, explainers and records, which tables share. Null: `stages` in cache_dir.
    stages_dir: UserPath = Field(default_factory=lambda keys: keys["cache_dir"] / "stages")
    seed: Whole = 0
    repeats: Count = 3  # runs of each task
    training_seeds: Count = 1
    label_temperature: Temperature = 0.7  # high enough for answers to vary
    max_calls: Count | None = None  # stop after sending so many; the same command goes on
    max_hours: Annotated[float, Field(gt=0)] | None = None  # likewise
    probe: bool = False  # a dry run that first tries the model, to add the hours
    probe_seconds: Annotated[float, Field(gt=0)] = 90  # for which it sends calls
    labeler: AnyLabelerOptions  # type: ignore[assignment]
    logger: dict[str, Spec | None]
    wandb: WandbSettings = WandbSettings()

    @model_validator(mode="before")
    @classmethod
    def _names_a_table(cls, data: Any) -> Any:
        if "table" not in data:
            names = sorted(path.stem for path in (CONF / "table").glob("*.yaml"))
            raise E2camError(f"Give table=NAME. Choose from: {', '.join(names)}.")
        return data

    @property
    def options(self) -> TrainingOptions:
        own = TrainingOptions.model_fields.keys() - {"labeler"}  # which here makes the labels
        return TrainingOptions(**{key: getattr(self, key) for key in own})

    @property
    def identity(self) -> dict[str, Any]:
        limits = ("max_calls", "max_hours", "probe", "probe_seconds")
        return {key: value for key, value in super().identity.items() if key not in limits}

    @property
    def usable_datasets(self) -> list[Dataset]:
        if not (names := [n for n in dict.fromkeys(self.datasets) if n not in self.left_out]):
            raise E2camError(" ".join(self.left_out.values()))
        return [dataset_named(name, self.paths.get(name)) for name in names]

    @property
    def left_out(self) -> dict[str, str]:
        """A sentence for each data set that needs what no download can bring."""
        lacks = {}
        if not ("codecontests" in self.paths or has_contest_sample()):
            lacks["codecontests"] = (
                "it has no pinned download. To add it, export deepmind/code_contests as JSONL and "
                "give paths.codecontests=FILE."
            )
        if not self.codereval_command:
            lacks["codereval"] = (
                "its tests run only in its authors' Docker image. To add it, give "
                "codereval_command: see docs/tasks.md."
            )
        return {n: f"{n} is left out: {lack}" for n, lack in lacks.items() if n in self.datasets}

    @property
    def grouped_wandb(self) -> WandbSettings:
        return self.wandb.model_copy(update={"group": self.wandb.group or self.table.name})
