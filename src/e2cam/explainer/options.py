"""The settings of a training. They import no torch, so a bad one is refused at once."""

from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from e2cam.graph.budget import BUDGET_GRID, Budget, Budgets
from e2cam.graph.pruning import PruningRule
from e2cam.labeling.utility import NodeUtility, Share, Weight
from e2cam.plugins import Spec, shipped
from e2cam.settings import Count, Section, validated

Rate = Annotated[float, Field(ge=0, lt=1)]
EdgeTargets = Literal["subgraph", "top_k"]
# The column of an adaptive budget, which keeps nothing but what is needed.
ONLY_NEEDED = Budget(Decimal(100), Decimal(100))


class UtilityChanges(Section):
    """None leaves a setting as it was labelled."""

    alpha: Weight | None = None
    beta: Weight | None = None
    nodes: NodeUtility | None = None
    normalise: Literal["graph_max", "none"] | None = None
    scale_entropy: bool | None = None
    equivalence: Literal["answer", "correctness"] | None = None
    agent_weight: Share | None = None


class DataOptions(Section):
    batch_size: Count
    validation_share: Annotated[float, Field(gt=0, lt=1)]
    edge_targets: EdgeTargets
    partial_runs: Count
    cache_dir: Path | None


class ModuleOptions(Section):
    lambda_node: Weight
    lambda_wd: Weight
    query_noise: Weight
    text_dropout: Rate
    monitor: str
    prior: bool
    threads: Count

    @property
    def mode(self) -> str:
        return "min" if self.monitor.endswith("loss") else "max"


def _default(group: str, name: str = "default") -> Any:
    return Field(default_factory=partial(shipped, group, name), validate_default=True)


class TrainingOptions(Section):
    """Each default is the one in conf/, so commands and Python agree."""

    model: Spec = _default("model", "gated")
    loss: Spec = _default("loss", "bce")
    encoder: Spec = _default("encoder", "minilm")
    features: Spec | None = _default("features", "relations")
    target: Spec = _default("target", "worth")
    optimizer: Spec = _default("optimizer", "adam")
    trainer: Spec = _default("trainer")
    callbacks: dict[str, Spec | None] = _default("callbacks")
    data: DataOptions = _default("data")
    module: ModuleOptions = _default("module")
    adaptive: bool = False  # it also learns from partial runs
    labeler: UtilityChanges = UtilityChanges()  # other utilities, derived from the stored runs
    budgets: Budgets = BUDGET_GRID
    pruning: PruningRule = PruningRule()
    seed: Annotated[int, Field(ge=0)] = 0

    @property
    def columns(self) -> tuple[Budget, ...]:
        """The budgets that the network learns."""
        return (*self.budgets, ONLY_NEEDED) if self.adaptive else self.budgets

    def changed(self, **changes: Any) -> "TrainingOptions":
        """A dict changes single keys of its section, unless it names another `_target_`."""
        own = self.model_dump(include=set(TrainingOptions.model_fields))
        return validated(TrainingOptions, _merged(own, changes))


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)) or "_target_" in new:
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}
