"""The settings of `labeler=cam`."""

from dataclasses import replace
from typing import Annotated, Literal, Self, get_args

from pydantic import Field

from e2cam.settings import Count, Names, OneOrMany, Temperature, Whole, checked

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
    # For that check, and the paper's influence sets.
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

    @property
    def simulated(self) -> Self:
        """Simulated notes are no language. Only the simulator can corrupt one."""
        return replace(self, operators=("llm",) * 3, nli=None)
