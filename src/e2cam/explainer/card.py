"""explainer.json: all that an explainer is, beside its weights."""

from typing import Any

from pydantic import BaseModel

from e2cam.explainer.adaptive.gauge import Gauge
from e2cam.explainer.role_averages import RoleAverages
from e2cam.graph.pruning import PruningRule
from e2cam.plugins import Spec
from e2cam.tasks.task import Kind

FORMAT = "e2cam-explainer/3"
CARD_FILE, WEIGHTS_FILE = "explainer.json", "explainer.safetensors"


class AdaptiveCard(BaseModel):
    model: Spec
    tokens: dict[str, tuple[float, float]]  # by role: the mean input and output of a turn
    # By role, where it reads no text: skill and length, and how good it is as the first to speak.
    habits: dict[str, tuple[float, float]] = {}
    openers: dict[str, float] = {}
    forms: dict[str, float] = {}  # of answers, where it reads no text: their lead in being right
    senders_first: bool = False  # whether its thresholds were set with that rule of the policy
    thresholds: tuple[float, ...]
    gauges: tuple[Gauge, ...]  # measured on validation tasks
    validation: dict[str, float]


class Card(BaseModel):
    format: str = FORMAT
    model: Spec
    encoder: Spec
    embedding_size: int
    pruning: PruningRule = PruningRule()
    budgets: tuple[str, ...]  # those that it was trained on
    llms: tuple[str, ...] = ()  # whose labels it learned from
    kinds: tuple[Kind, ...] = ()  # of answer that its labels asked for, where they say
    validation: dict[str, float] = {}
    role_averages: RoleAverages | None = None
    falls_back: bool = False  # to role averages, which the network did not beat in validation
    adaptive: AdaptiveCard | None = None
    predicts_responsibility: bool = False
    features: dict[str, dict[str, dict[str, float]]] = {}  # by graph, measure and feature
    program: dict[str, Any] | None = None  # the team of its labels, if that is a program's
    code: str = ""  # a digest of the code that trained it
    weights_sha256: str = ""
    questions: tuple[str, ...] = ()  # digests of those that it has seen
