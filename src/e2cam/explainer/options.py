"""The explainer's settings. They import no torch, so a bad one is refused at once."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from e2cam.attribution.utility import Weight

Count = Annotated[int, Field(ge=1)]
EdgeTargets = Literal["subgraph", "top_k"]


@dataclass(frozen=True)
class Architecture:
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    width: Count = 128
    layers: Annotated[int, Field(ge=0)] = 2  # rounds of message passing
    query_noise: Weight = 2.0
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.3


@dataclass(frozen=True)
class Schedule:
    epochs: Count = 200
    patience: Count = 30
    batch_size: Count = 64
    learning_rate: Annotated[float, Field(gt=0)] = 1e-3
    lambda_node: Weight = 1.0
    lambda_wd: Weight = 1e-4
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    edge_targets: EdgeTargets = "top_k"
    accelerator: Literal["auto", "cpu", "cuda"] = "auto"
