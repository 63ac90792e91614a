"""Pipelines as JSON or YAML."""

import re
from collections import Counter
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BeforeValidator, PlainSerializer, StringConstraints

from e2cam.errors import E2camError, suggest
from e2cam.graph.declarations import FileEntry, Name, read_declaration
from e2cam.io import limits
from e2cam.labeling.cam.pipeline import PROBLEM, Field, Pipeline, Review, Stage
from e2cam.runtime.runner import DEFAULT_BACKEND

FORMAT = "e2cam-pipeline/1"
_AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
_OneOrMany = BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
_Line = Annotated[Name, StringConstraints(pattern=r"^[^\r\n]+$")]


class _FieldEntry(FileEntry):
    name: _Line
    description: Name
    category: str = ""
    type: Annotated[Literal["text", "list", "code"], _AnyCase] = "text"
    pattern: Annotated[re.Pattern[str], PlainSerializer(attrgetter("pattern"))] = re.compile("")


class _ReviewEntry(FileEntry):
    role: _Line
    prompt: Name
    rounds: Annotated[int, pydantic.Field(ge=1)] = 1


class _StageEntry(FileEntry):
    id: _Line
    role: _Line
    prompt: Name
    reads: Annotated[list[Name], pydantic.Field(min_length=1), _OneOrMany]
    fields: Annotated[list[_FieldEntry], pydantic.Field(min_length=1)]
    backend: Name = DEFAULT_BACKEND
    review: _ReviewEntry | None = None
    runs_code: Annotated[int, pydantic.Field(ge=0)] = 0


class _PipelineEntry(FileEntry):
    format: str = FORMAT
    name: Name | None = None
    stages: Annotated[list[_StageEntry], pydantic.Field(min_length=2)]
    max_chars: Annotated[int, pydantic.Field(ge=1)] | None = None


def read_pipeline(path: Path) -> Pipeline:
    return read_declaration(path, lambda data: pipeline_from_dict(data, path.stem))


def pipeline_from_dict(data: object, default_name: str = "pipeline") -> Pipeline:
    entry = _PipelineEntry.parse(data, FORMAT, "The pipeline")
    limits.FEATURES.check(sum(len(stage.fields) for stage in entry.stages[:-1]), "The pipeline")
    _check_names(entry.stages)
    readable, stages = {PROBLEM: [PROBLEM]}, []
    for stage in entry.stages:
        stages.append(_stage(stage, readable))
        names = [field.name for field in stage.fields]
        readable |= {stage.id: names} | {name: [name] for name in names}
    pipeline = Pipeline(entry.name or default_name, tuple(stages), entry.max_chars)
    _check_fields(pipeline)
    return pipeline


def pipeline_to_dict(pipeline: Pipeline) -> dict[str, Any]:
    return {"format": FORMAT, **pipeline.plain}


def _stage(entry: _StageEntry, readable: dict[str, list[str]]) -> Stage:
    for name in entry.reads:
        if name not in readable:
            raise E2camError(
                f"Stage {entry.id} reads {name!r}, which is no earlier stage or field. For a loop, "
                f"give the stage a `review`. {suggest(name, readable)}"
            )
    reads = tuple(dict.fromkeys(field for name in entry.reads for field in readable[name]))
    fields = tuple(Field(**field.model_dump()) for field in entry.fields)
    review = Review(**entry.review.model_dump()) if entry.review else None
    limits.ROUNDS.check(review.rounds if review else 0, f"The review of stage {entry.id}")
    limits.ROUNDS.check(entry.runs_code, f"The runs_code of stage {entry.id}")
    how = entry.backend, review, entry.runs_code
    return Stage(entry.id, entry.role, entry.prompt, reads, fields, *how)


def _check_names(stages: list[_StageEntry]) -> None:
    names = [PROBLEM, *(s.id for s in stages), *(f.name for s in stages for f in s.fields)]
    for name, count in Counter(names).items():
        if count > 1:
            raise E2camError(
                f"The name {name!r} is used twice. Every stage and field needs its own, other "
                f"than {PROBLEM!r}."
            )


def _check_fields(pipeline: Pipeline) -> None:
    if [field.type for field in pipeline.coder.fields] != ["code"]:
        raise E2camError(
            f"The last stage, {pipeline.coder.id}, writes the program. Give it one field, with "
            "`type: code`."
        )
    for stage in pipeline.stages:
        if stage.runs_code and not (stage.code or pipeline.programs_read_by(stage)):
            raise E2camError(
                f"Stage {stage.id} has runs_code, but neither writes nor reads a field with "
                "`type: code`."
            )
