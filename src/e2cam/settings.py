"""A setting has one home: a field, with its default, of the class that uses it.

A config names that class by `_target_`, and holds only what differs from the defaults.
"""

from collections.abc import Callable
from dataclasses import field, fields
from functools import cache, wraps
from pathlib import Path
from typing import Annotated, Any, TypeVar, dataclass_transform

import pydantic.dataclasses
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    TypeAdapter,
    ValidationError,
)
from pydantic_core import core_schema

from e2cam.errors import E2camError, suggest
from e2cam.plugins import TARGET, target_of

_T = TypeVar("_T")
_RULES = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def _path(value: Any) -> Path:
    if value is None or isinstance(value, list | dict):
        raise ValueError("give one path")
    return Path(str(value)).expanduser()  # Hydra reads out=2026 as a number


Count = Annotated[int, Field(ge=1)]
Whole = Annotated[int, Field(ge=0)]
Temperature = Annotated[float, Field(ge=0)]
OneOrMany = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Names = Annotated[tuple[str, ...], OneOrMany]
UserPath = Annotated[Path, BeforeValidator(_path)]
Paths = Annotated[tuple[UserPath, ...], Field(min_length=1), OneOrMany]


class Section(BaseModel):
    """A command's settings, or a part of them that only configs give."""

    model_config = _RULES | ConfigDict(frozen=True, defer_build=True)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def checked(cls: type[_T]) -> type[_T]:
    """Makes a frozen dataclass that checks its arguments, whether code or a config gives them."""
    made: Any = pydantic.dataclasses.dataclass(cls, frozen=True, config=_RULES)
    unworded = made.__init__

    @wraps(unworded)
    def construct(self: Any, /, *arguments: Any, **keywords: Any) -> None:
        try:
            unworded(self, *arguments, **keywords)
        except ValidationError as error:  # which would show the value, and so perhaps a key
            raise E2camError(_first_fault(made, error)) from None

    made.__init__ = construct
    return cls


def _first_fault(kind: Any, error: ValidationError) -> str:
    fault, names = error.errors()[0], [f.name for f in fields(kind)]
    by_place = dict(enumerate(f.name for f in fields(kind) if not f.kw_only))
    key = ".".join(str(by_place.get(step, step)) for step in fault["loc"][:1])  # type: ignore[arg-type]
    if key not in names and fault["type"] == "unexpected_keyword_argument":
        return f"{kind.__name__} has no setting {key!r}. {suggest(key, names)}"
    return f"Bad setting of {kind.__name__}. {key}: {fault['msg'].removeprefix('Value error, ')}"


def part(ours: Any, adopt: Callable[[Any], Any]) -> GetPydanticSchema:
    """Marks a field that takes one of our classes, or a config that names one by `_target_`.

    `adopt` makes one of any other value, or refuses it.
    """

    def validate(value: Any) -> Any:
        if isinstance(value, dict) and TARGET in value:
            kind = target_of(value)
            if isinstance(kind, type) and issubclass(kind, ours):
                return adapter(kind).validate_python({k: value[k] for k in value if k != TARGET})
        return value if isinstance(value, ours) else adopt(value)

    dump = core_schema.plain_serializer_function_ser_schema(plain)
    return GetPydanticSchema(
        lambda *_: core_schema.no_info_plain_validator_function(validate, serialization=dump)
    )


def plain(value: Any) -> dict[str, Any]:
    """A part's name and settings, as JSON data."""
    settings: dict[str, Any] = adapter(type(value)).dump_python(value, mode="json")
    return {"name": value.name} | settings
