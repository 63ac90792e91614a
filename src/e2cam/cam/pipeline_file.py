"""Pipelines as JSON or YAML."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import StringConstraints, ValidationError

from e2cam.cam.pipeline import PROBLEM, Field, Pipeline, Review, Stage
from e2cam.errors import E2camError, describe_invalid, suggest
from e2cam.files import check_format
from e2cam.graph.declarations import Entry, Name, read_declaration
from e2cam.runtime.runner import DEFAULT_BACKEND

FORMAT = "e2cam-pipeline/1"
MOST_FEATURES = 32  # the searches list every set of up to five
_Line = Annotated[Name, StringConstraints(pattern=r"^[^\r\n]+$")]


class _FieldEntry(Entry):
    name: _Line
    description: Name
    category: str = ""
    type: Literal["text", "list", "code"] = "text"


class _ReviewEntry(Entry):
    role: _Line
    prompt: Name
    rounds: Annotated[int, pydantic.Field(ge=1)] = 1


class _StageEntry(Entry):
    id: _Line
    role: _Line
    prompt: Name
    reads: Annotated[list[Name], pydantic.Field(min_length=1)]
    fields: Annotated[list[_FieldEntry], pydantic.Field(min_length=1)]
    backend: Name = DEFAULT_BACKEND
    review: _ReviewEntry | None = None


class _PipelineEntry(Entry):
    format: str = FORMAT
    name: Name | None = None
    stages: Annotated[list[_StageEntry], pydantic.Field(min_length=2)]
    max_chars: Annotated[int, pydantic.Field(ge=1)] | None = None


def read_pipeline(path: Path) -> Pipeline:
    data = read_declaration(path)
    try:
        return pipeline_from_dict(data, path.stem)
    except E2camError as error:
        raise E2camError(f"{path}: {error}") from error


def pipeline_from_dict(data: object, default_name: str = "pipeline") -> Pipeline:
    if isinstance(data, dict):
        check_format(data.get("format", FORMAT), FORMAT, "The pipeline")
    try:
        entry = _PipelineEntry.model_validate(data)
    except ValidationError as error:
        raise E2camError(describe_invalid(error)) from error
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
    return {"format": FORMAT, **asdict(pipeline)}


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
    return Stage(entry.id, entry.role, entry.prompt, reads, fields, entry.backend, review)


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
    if len(pipeline.features) > MOST_FEATURES:
        raise E2camError(
            f"The pipeline has {len(pipeline.features)} features, and at most {MOST_FEATURES} can "
            "be searched. Merge some."
        )
