"""The explainer's settings. They import no torch, so a bad one is refused at once."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from e2cam.attribution.utility import Weight

Count = Annotated[int, Field(ge=1)]
EdgeTargets = Literal["subgraph", "top_k"]
_Options = TypeVar("_Options", "Architecture", "Schedule")


@dataclass(frozen=True)
class Architecture:
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    width: Count = 128
    layers: Annotated[int, Field(ge=0)] = 2  # rounds of message passing
    query_noise: Weight | None = None
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.3


@dataclass(frozen=True)
class Schedule:
    epochs: Count = 200
    patience: Count = 30
    batch_size: Count = 64
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    lambda_node: Weight = 1.0
    lambda_wd: Weight | None = None
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    edge_targets: EdgeTargets = "top_k"
    accelerator: Literal["auto", "cpu", "cuda"] = "auto"
    averaging: Annotated[float, Field(ge=0, lt=1)] | None = None  # the decay of a running mean


# What None stands for. One run's signed effect is far noisier than a ranking from five, so it is
# learned under more restraint, and the weights are averaged.
_RANKED = {"query_noise": 2.0, "learning_rate": 1e-3, "lambda_wd": 1e-4, "averaging": 0.0}
_SIGNED = {"query_noise": 4.0, "learning_rate": 3e-3, "lambda_wd": 5e-4, "averaging": 0.97}


def filled_in(options: _Options, signed: bool) -> _Options:
    defaults: dict[str, Any] = _SIGNED if signed else _RANKED
    return replace(options, **{k: defaults[k] for k, v in vars(options).items() if v is None})
