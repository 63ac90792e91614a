"""The settings of `e2cam reproduce`, and the `table` config group."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from e2cam.designers.options import DesignerName
from e2cam.designers.shapes import ShapeName
from e2cam.designers.topology import AnyTopology
from e2cam.errors import E2camError
from e2cam.explainer.options import UtilityChanges
from e2cam.graph.budget import Budgets
from e2cam.io.bundled import CONF
from e2cam.labeling.cam.settings import AnyPipeline
from e2cam.settings import Count, OneOrMany, Section, Temperature, UserPath
from e2cam.tasks.datasets.benchmarks import Split
from e2cam.tasks.datasets.sources import Dataset, DatasetName, dataset_named, has_contest_sample
from e2cam.workflows.command import AnyBudgetText
from e2cam.workflows.output.tracking import WandbSettings
from e2cam.workflows.session import SessionSettings
from e2cam.workflows.stages.labelling import AnyLabelerOptions
from e2cam.workflows.stages.watching import TrainingSettings

_Topology = Literal[DesignerName, ShapeName, "even", "uneven", "readers"]
_GivenOnly = BeforeValidator(lambda paths: {k: v for k, v in dict(paths).items() if v is not None})
_Baseline = Literal["direct", "chain_of_thought", "self_consistency"]


class E2Table(Section):
    method: Literal["e2"]
    name: str
    title: str
    train_on: _Topology | None  # None: each topology on each data set gets an explainer of its own
    splits: tuple[Split, Split] = ("calibration", "test")
    train_datasets: Annotated[tuple[DatasetName, ...], OneOrMany] = ()
    train_limit: Count | None = None
    test_limit: Count | None = None
    guessable: bool = True
    paper_labels: Annotated[int, Field(ge=0)] = 0
    fidelity: bool = False
    fast_labels: bool = False
    explainers: dict[str, UtilityChanges]  # by the name of their arm
    topologies: Annotated[tuple[_Topology, ...], Field(min_length=1), OneOrMany]
    agents: Annotated[tuple[Annotated[int, Field(ge=2)], ...], OneOrMany]
    budgets: Annotated[tuple[AnyBudgetText, ...], Field(min_length=1), OneOrMany]
    controls: Annotated[tuple[str, ...], OneOrMany]
    baselines: Annotated[tuple[_Baseline, ...], OneOrMany]
    figure: Literal["changes", "pareto", "curve", "panels"]

    @model_validator(mode="after")
    def _has_a_team_to_match(self) -> Self:
        if "random_tokens" in self.controls and "explainer" not in self.explainers:
            raise ValueError("random_tokens matches an explainer, and this table has none")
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
    pipelines: Annotated[tuple[str, ...], Field(min_length=1), OneOrMany]
    budgets: Budgets
    repaired: Count
    pairs: Count
    stages: Count


class Experiment(TrainingSettings, SessionSettings):
    command = "reproduce"

    table: Annotated[E2Table | CamTable, Field(discriminator="method")]
    datasets: Annotated[tuple[DatasetName, ...], Field(min_length=1), OneOrMany]
    paths: Annotated[dict[DatasetName, UserPath], _GivenOnly]
    topologies: dict[str, AnyTopology]
    pipelines: dict[str, AnyPipeline]
    # Labels, explainers and records, which tables share. Null: `stages` in cache_dir.
    stages_dir: UserPath = Field(default_factory=lambda keys: keys["cache_dir"] / "stages")
    seed: Annotated[int, Field(ge=0)]
    repeats: Count
    training_seeds: Count
    label_temperature: Temperature
    labeler: AnyLabelerOptions  # type: ignore[assignment]

    @model_validator(mode="before")
    @classmethod
    def _names_a_table(cls, data: Any) -> Any:
        if "table" not in data:
            names = sorted(path.stem for path in (CONF / "table").glob("*.yaml"))
            raise E2camError(f"Give table=NAME. Choose from: {', '.join(names)}.")
        return data

    @property
    def usable_datasets(self) -> list[Dataset]:
        if not (names := [name for name in dict.fromkeys(self.datasets) if not self._lack(name)]):
            raise E2camError(" ".join(self.left_out))
        return [dataset_named(name, self.paths.get(name)) for name in names]

    @property
    def left_out(self) -> list[str]:
        """A sentence for each data set that needs what no download can bring."""
        lacks = {name: self._lack(name) for name in self.datasets}
        return [f"{name} is left out: {lack}" for name, lack in lacks.items() if lack]

    def _lack(self, name: str) -> str:
        if name == "codereval" and not self.codereval_command:
            return (
                "its tests run only in its authors' Docker image. To add it, give "
                "codereval_command: see docs/tasks.md."
            )
        if name == "codecontests" and not (name in self.paths or has_contest_sample()):
            return (
                "it has no pinned download. To add it, export deepmind/code_contests as JSONL and "
                "give paths.codecontests=FILE."
            )
        return ""

    @property
    def grouped_wandb(self) -> WandbSettings:
        return self.wandb.model_copy(update={"group": self.wandb.group or self.table.name})

    @property
    def provenance(self) -> dict[str, Any]:
        return {"repeats": self.repeats, "seed": self.seed, "limit": self.limit}
