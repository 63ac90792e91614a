"""explainer.json: all that an explainer is, beside its weights."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from e2cam.explainer.gauge import Gauge
from e2cam.explainer.role_averages import RoleAverages, measures_of
from e2cam.graph.pruning import PruningRule
from e2cam.hashing import question_digest
from e2cam.labeling.cam.analysis import means_by_part
from e2cam.plugins import Spec
from e2cam.tasks.task import Kind

if TYPE_CHECKING:
    from e2cam.explainer.hindsight import Hindsight

FORMAT = "e2cam-explainer/3"
CARD_FILE, WEIGHTS_FILE = "explainer.json", "explainer.safetensors"


class Learned(BaseModel):
    """What its labels were. The averages are for the baselines, and the network never sees them."""

    questions: tuple[str, ...] = ()  # a digest for each label
    llms: tuple[str, ...] = ()
    kinds: tuple[Kind, ...] = ()  # of answer that they asked for, where they say
    roles: tuple[str, ...] = ()  # and pairs of roles, in the order of their priors
    role_averages: RoleAverages | None = None  # None where there are pipelines
    feature_means: dict[str, dict[str, dict[str, float]]] = {}  # by pipeline, measure and feature
    program: dict[str, Any] | None = None  # their team, if that is a program's


class AdaptiveCard(BaseModel):
    tokens: dict[str, tuple[float, float]]  # by role: the mean input and output of a turn
    thresholds: tuple[float, ...]
    gauges: tuple[Gauge, ...]  # measured on validation tasks


class Card(Learned):
    format: str = FORMAT
    model: Spec
    encoder: Spec
    features: Spec | None = None
    target: Spec | None = None
    embedding_size: int
    widths: tuple[int, int] = (1, 1)  # the other features of a node, and those of an edge
    pruning: PruningRule = PruningRule()
    budgets: tuple[str, ...]  # those that it was trained on
    validation: dict[str, float] = {}
    adaptive: AdaptiveCard | None = None
    predicts_responsibility: bool = False
    code: str = ""  # a digest of the code that trained it
    weights_sha256: str = ""


def learned_from(labels: Iterable["Hindsight"]) -> Learned:
    questions, llms, kinds, measures = [], set(), set(), list[Any]()
    pipelines, program = defaultdict[str, list[Any]](list), None
    for known in labels:
        label = known.label
        questions.append(question_digest(label.question))
        llms.add(label.conditions.llm)
        kinds |= {label.kind} if label.kind else set()
        program = program or (label.team if known.team.program else None)
        if label.intervention == "omit":
            effects = ({p.part: p.effect for p in parts} for parts in (label.nodes, label.edges))
            pipelines[label.graph_id].append((label.responsibilities, *effects))
        else:
            measures += measures_of(known)
    return Learned(
        questions=tuple(questions),
        llms=tuple(sorted(llms)),
        kinds=tuple(sorted(kinds)),
        role_averages=None if pipelines else RoleAverages.of(measures),
        feature_means={graph: means_by_part(some) for graph, some in pipelines.items()},
        program=program,
    )
