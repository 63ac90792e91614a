"""What CAM found on one problem, as its label stores it. docs/formats.md describes it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from operator import not_
from statistics import fmean
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field, ValidationError

from e2cam.errors import E2camError, describe_invalid
from e2cam.labeling.cam.pipeline import Pipeline, Value, pipeline_from_dict
from e2cam.labeling.labels import Label

_Accepted = Literal[
    "contradicts", "dissimilar", "other_signature", "other_number", "says_less", "unchecked"
]
Verdict = Literal[_Accepted, "reworded", "other_form", "unchanged"]
ACCEPTED = get_args(_Accepted)  # a corruption must change the meaning


class Execution(BaseModel):
    features: tuple[str, ...]
    failed: bool | None  # None where the run gave no usable reply
    fresh_runs: tuple[bool | None, ...] = ()


class Corruption(BaseModel):
    """One try at corrupting a feature."""

    feature: str
    operator: str
    value: Value | None  # None where the LLM gave no usable reply
    verdict: Verdict

    @property
    def accepted(self) -> bool:
        return self.verdict in ACCEPTED


class Retest(BaseModel):
    """A cause on one fresh seed: corrupted anew, and as a control, paraphrased."""

    features: tuple[str, ...]
    corruptions: dict[str, Value]
    failed: bool | None  # None where there was no new corruption, or no usable reply
    paraphrases: dict[str, Value]
    paraphrase_failed: bool | None


class CauseSearch(BaseModel):
    corruptions: dict[str, Value]  # features that could not be corrupted are not searched
    causes: tuple[tuple[str, ...], ...]
    unproved: tuple[tuple[str, ...], ...]  # they fail, and unusable replies hide whether minimally
    finished: bool  # False where it ran out of executions
    executions: tuple[Execution, ...]
    audited: int
    cured: int
    influence: dict[str, tuple[str, ...]]
    paraphrased: tuple[bool | None, ...]  # whether each run of the control failed
    # Earlier releases stored none of these.
    attempts: tuple[Corruption, ...] = Field((), exclude_if=not_)
    retests: tuple[Retest, ...] = Field((), exclude_if=not_)
    calls: int = Field(0, exclude_if=not_)  # distinct ones, to corrupt, search and confirm


class Analysis(BaseModel):
    pipeline: dict[str, Any]
    documents: dict[str, Value]  # of the first unperturbed run
    search: CauseSearch | None  # None where that run failed
    unusable_omissions: int = 0
    nominated: tuple[str, ...] = ()
    # Distinct replies, of every run on this problem.
    cut_off: int = Field(0, exclude_if=not_)
    unparsable: int = Field(0, exclude_if=not_)

    @classmethod
    def of(cls, label: Label) -> "Analysis":
        try:
            return cls.model_validate(label.analysis)
        except ValidationError as error:
            raise E2camError(
                f"The label of {label.task_id} is damaged: {describe_invalid(error)}. Delete its "
                "line and run the labelling command again: the call store rebuilds it."
            ) from error

    def read_pipeline(self) -> Pipeline:
        return pipeline_from_dict(self.pipeline)


def responsibility(feature: str, causes: Iterable[Collection[str]]) -> float:
    """For one problem. Feature Responsibility is its mean over problems."""
    return sum(1 / len(cause) ** 2 for cause in causes if feature in cause)


def global_means(labels: Iterable[Label]) -> dict[str, dict[str, float]]:
    return means_by_part(
        (x.responsibilities, {n.id: n.effect for n in x.nodes}, {e.edge: e.effect for e in x.edges})
        for x in labels
    )


def means_by_part(problems: Iterable[Iterable[Mapping[Any, Any]]]) -> dict[str, dict[str, float]]:
    """The rankings that ignore the problem: for each of its three measures, each part's mean."""
    seen: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for measures in problems:
        for measure, values in zip(("responsibility", "omission", "hiding"), measures, strict=True):
            for part, value in values.items():
                if value is not None:
                    seen[measure][str(part)].append(value)
    return {m: {part: fmean(values) for part, values in parts.items()} for m, parts in seen.items()}


def tells_apart(ranking: Mapping[str, float]) -> bool:
    """If it does not, choosing by it is choosing at random."""
    return len(set(ranking.values())) > 1
