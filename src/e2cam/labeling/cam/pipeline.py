"""A code pipeline and its file: stages, the fields that each emits, and what each reads."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import AfterValidator, BeforeValidator, StringConstraints

from e2cam.errors import E2camError, suggest
from e2cam.graph.declarations import Declared, Name, read_declaration
from e2cam.graph.team import Agent, Edge, Team
from e2cam.io import limits
from e2cam.runtime.runner import DEFAULT_BACKEND
from e2cam.settings import Count, OneOrMany, Whole

FORMAT = "e2cam-pipeline/1"
PROBLEM = "problem"
_UNUSED = (("runs_code", 0), ("pattern", ""))
_AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
_Line = Annotated[Name, StringConstraints(pattern=r"^[^\r\n]+$")]
Value = str | list[str]
Documents = Mapping[str, Value]  # by field


def _regular_expression(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise ValueError(f"Input should be a valid regular expression: {error}") from error


@dataclass(frozen=True)
class Field(Declared):
    name: _Line
    description: Name
    category: str = ""
    type: Annotated[Literal["text", "list", "code"], _AnyCase] = "text"
    pattern: Annotated[str, AfterValidator(_regular_expression)] = ""  # the server holds it to this


@dataclass(frozen=True)
class Review(Declared):
    """A loop within a stage. Only the stage's final values are seen outside it."""

    role: _Line
    prompt: Name
    rounds: Count = 1


@dataclass(frozen=True)
class Stage(Declared):
    id: _Line
    role: _Line
    prompt: Name
    # PROBLEM, and fields of earlier stages. A file may name a stage, for all its fields.
    reads: Annotated[tuple[Name, ...], pydantic.Field(min_length=1), OneOrMany]
    fields: Annotated[tuple[Field, ...], pydantic.Field(min_length=1)]
    backend: Name = DEFAULT_BACKEND
    review: Review | None = None
    runs_code: Whole = 0  # the turns that it gets to mend code which fails the visible examples

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields)

    @property
    def reviews(self) -> int:
        return self.review.rounds if self.review else 0

    @property
    def most_calls(self) -> int:
        return self.reviews + (1 + self.reviews) * (1 + self.runs_code * bool(self.code))

    @property
    def code(self) -> str | None:
        """The name of the program that it writes."""
        return next((field.name for field in self.fields if field.type == "code"), None)


@dataclass(frozen=True, kw_only=True)
class Pipeline(Declared):
    """The last stage writes the code. The fields of all others are the features."""

    name: Name = ""
    stages: Annotated[tuple[Stage, ...], pydantic.Field(min_length=2)]
    max_chars: Count | None = None  # of a text feature, or of an item of a list

    @property
    def coder(self) -> Stage:
        return self.stages[-1]

    @property
    def planners(self) -> tuple[Stage, ...]:
        return self.stages[:-1]

    @cached_property
    def fields(self) -> Mapping[str, Field]:
        return {field.name: field for stage in self.planners for field in stage.fields}

    @cached_property
    def features(self) -> tuple[str, ...]:
        return tuple(self.fields)

    @cached_property
    def readings(self) -> tuple[Edge, ...]:
        """From each feature to each stage that reads it."""
        return tuple(Edge(n, s.id) for s in self.stages for n in s.reads if n != PROBLEM)

    @property
    def most_calls(self) -> int:
        return sum(stage.most_calls for stage in self.stages)

    @cached_property
    def graph(self) -> Team:
        """The causal graph, in the form that labels store and the explainer reads."""
        nodes = [Agent(PROBLEM, "Problem", "The task as the user states it.")]
        for stage in self.stages:
            nodes.append(Agent(stage.id, stage.role, stage.prompt))
            if stage is not self.coder:
                nodes += [Agent(f.name, f.name, f.description) for f in stage.fields]
        reads = [Edge(name, stage.id) for stage in self.stages for name in stage.reads]
        return Team(nodes, reads + [Edge(s.id, name) for s in self.planners for name in s.names])

    @property
    def plain(self) -> dict[str, Any]:
        """As data. Later keys are left out where unused, which keeps stored digests right."""
        return asdict(self, dict_factory=lambda items: dict(i for i in items if i not in _UNUSED))

    def stage_of(self, feature: str) -> Stage:
        return next(stage for stage in self.planners if feature in stage.names)

    def programs_read_by(self, stage: Stage) -> list[str]:
        return [name for name in stage.reads if name in {s.code for s in self.planners}]

    def all_reach_the_code(self, replaced: Collection[str]) -> bool:
        """False where one of these features is cut off, because all that it feeds is replaced."""
        heard = set(self.coder.reads)
        for stage in reversed(self.planners):
            if any(name in heard and name not in replaced for name in stage.names):
                heard.update(stage.reads)
        return heard.issuperset(replaced)

    def without(self, omitted: Collection[str] = (), hidden: Collection[Edge] = ()) -> "Pipeline":
        """Omitted features leave the schema. Readers of a stage with none left read its inputs."""
        stages: list[Stage] = []
        stand_ins: dict[str, list[str]] = {}
        for stage in self.stages:
            wanted = [name for name in stage.reads if Edge(name, stage.id) not in hidden]
            sources = (source for name in wanted for source in stand_ins.get(name, [name]))
            reads = tuple(dict.fromkeys(sources))
            fields = tuple(field for field in stage.fields if field.name not in omitted)
            stand_ins |= {n: [] if fields else list(reads) for n in stage.names if n in omitted}
            if fields:
                stages.append(replace(stage, reads=reads, fields=fields))
        return replace(self, stages=tuple(stages))

    def assigned(self, backends: Mapping[str, str]) -> "Pipeline":
        """With other back ends for these stages."""
        stages = (replace(s, backend=backends.get(s.id, s.backend)) for s in self.stages)
        return replace(self, stages=tuple(stages))

    def wholly_on(self, backend: str) -> "Pipeline":
        return self.assigned({stage.id: backend for stage in self.stages})


def read_pipeline(path: Path) -> Pipeline:
    return read_declaration(path, lambda data: pipeline_from_dict(data, path.stem))


def pipeline_to_dict(pipeline: Pipeline) -> dict[str, Any]:
    return {"format": FORMAT, **pipeline.plain}


def pipeline_from_dict(data: object, default_name: str = "pipeline") -> Pipeline:
    declared = Pipeline.parse(data, FORMAT, "The pipeline")
    limits.FEATURES.check(sum(len(stage.fields) for stage in declared.planners), "The pipeline")
    names = Counter([PROBLEM, *(name for s in declared.stages for name in (s.id, *s.names))])
    if twice := [name for name, count in names.items() if count > 1]:
        raise E2camError(
            f"The name {twice[0]!r} is used twice. Every stage and field needs its own, other "
            f"than {PROBLEM!r}."
        )
    if [field.type for field in declared.coder.fields] != ["code"]:
        raise E2camError(
            f"The last stage, {declared.coder.id}, writes the program. Give it one field, with "
            "`type: code`."
        )
    readable, stages = dict[str, tuple[str, ...]]({PROBLEM: (PROBLEM,)}), []
    for stage in declared.stages:
        stages.append(_resolved(stage, readable, declared))
        readable |= {stage.id: stage.names} | {name: (name,) for name in stage.names}
    return replace(declared, name=declared.name or default_name, stages=tuple(stages))


def _resolved(stage: Stage, readable: Mapping[str, tuple[str, ...]], whole: Pipeline) -> Stage:
    for name in stage.reads:
        if name not in readable:
            raise E2camError(
                f"Stage {stage.id} reads {name!r}, which is no earlier stage or field. For a loop, "
                f"give the stage a `review`. {suggest(name, readable)}"
            )
    stage = replace(stage, reads=tuple(dict.fromkeys(f for n in stage.reads for f in readable[n])))
    limits.ROUNDS.check(stage.reviews, f"The review of stage {stage.id}")
    limits.ROUNDS.check(stage.runs_code, f"The runs_code of stage {stage.id}")
    if stage.runs_code and not (stage.code or whole.programs_read_by(stage)):
        raise E2camError(
            f"Stage {stage.id} has runs_code, but neither writes nor reads a field with "
            "`type: code`."
        )
    return stage
