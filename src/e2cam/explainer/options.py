"""The explainer's settings. They import no torch, so a bad one is refused at once."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from e2cam.labeling.utility import Weight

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
    batch_size: Count | None = None
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    lambda_node: Weight = 1.0
    lambda_wd: Weight | None = None
    validation_share: Annotated[float, Field(gt=0, lt=1)] | None = None
    edge_targets: EdgeTargets = "top_k"
    accelerator: Literal["auto", "cpu", "cuda"] = "auto"
    averaging: Annotated[float, Field(ge=0, lt=1)] | None = None  # the decay of a running mean
    min_steps: Annotated[int, Field(ge=0)] | None = None  # before validation picks an epoch


# What None stands for, with signed labels and with all others. One run's signed effect is far
# noisier than a ranking from five. So it is learned under more restraint, the weights are averaged,
# and validation, which is as noisy, has no say at first.
_DEFAULTS: dict[str, tuple[Any, Any]] = {
    "query_noise": (4.0, 2.0),
    "batch_size": (128, 64),
    "learning_rate": (3e-3, 1e-3),
    "lambda_wd": (5e-4, 1e-4),
    "validation_share": (0.1, 0.2),
    "averaging": (0.97, 0.0),
    "min_steps": (200, 0),
}


def filled_in(options: _Options, signed: bool) -> _Options:
    unset = [key for key, value in vars(options).items() if value is None]
    return replace(options, **{key: _DEFAULTS[key][0 if signed else 1] for key in unset})
