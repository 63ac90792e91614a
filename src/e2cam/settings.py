"""A setting has one home: a field, with its default, of the class that uses it.

A config names that class by `_target_`, and holds only what differs from the defaults.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field, fields, is_dataclass
from functools import cache, wraps
from os import PathLike, fspath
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

from e2cam.errors import E2camError, describe_invalid, suggest
from e2cam.plugins import TARGET, shipped_targets, target_of

_T = TypeVar("_T")
_Settings = TypeVar("_Settings", bound=BaseModel)
_RULES = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
StrPath = str | PathLike[str]
adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def path_of(path: StrPath) -> Path:
    if not (isinstance(path, str | PathLike) and fspath(path)):
        raise E2camError(f"Expected the path of a file or folder, and got {path!r:.60}.")
    return Path(path).expanduser()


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


def validated(kind: type[_Settings], values: dict[str, Any]) -> _Settings:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = {".".join(map(str, fault["loc"])): fault["type"] for fault in error.errors()}
        for key in (k for k in faults if faults[k].startswith(("extra", "unexpected_keyword"))):
            known = [k for k, _, _ in outline(kind, values) if not f"{k}.".startswith(f"{key}.")]
            raise E2camError(f"There is no setting {key!r} here. {_hint(key, known)}") from None
        if missing := [f"{key}=…" for key in faults if faults[key] == "missing"]:
            raise E2camError(f"Give {' and '.join(missing)}. See --help.") from None
        raise E2camError(f"Bad setting. {describe_invalid(error)}") from error


def outline(kind: Any, values: Mapping[str, Any], at: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Every key that holds a value, with that value or its default, and the class that takes it."""
    defaults = _defaults(kind)
    for name, value in (defaults | dict(values)).items():
        default = defaults.get(name)
        if isinstance(value, dict) and value.get(TARGET) in shipped_targets(of_training=False):
            own = {key: item for key, item in value.items() if key != TARGET}
            yield from outline(target_of(value), own, f"{at}{name}.")
        elif (isinstance(value, dict) and value) or _defaults(type(default)):
            own = value if isinstance(value, dict) else {}
            yield from outline(type(default), own, f"{at}{name}.")
        else:
            yield f"{at}{name}", value, kind


def _defaults(kind: Any) -> dict[str, Any]:
    if own := getattr(kind, "__pydantic_fields__", None):
        return {
            name: "???" if f.is_required() else None if f.default_factory else f.default
            for name, f in own.items()
        }
    return {f.name: f.default for f in fields(kind)} if is_dataclass(kind) else {}


def _hint(wrong: str, known: Sequence[str]) -> str:
    """A right name in the wrong place, as in llm.top_k, comes before a similar spelling."""
    group, _, name = wrong.rpartition(".")
    if len(moved := [key for key in known if key.rpartition(".")[2] == name]) == 1:
        return f"Did you mean {moved[0]!r}?"
    parts = shipped_targets(of_training=False).items()
    others = {
        choice: target_of({TARGET: t}) for t, choice in parts if choice.startswith(f"{group}=")
    }
    if owners := sorted(choice for choice in others if name in _defaults(others[choice])):
        return f"It belongs to {' or '.join(owners)}."
    return suggest(wrong, known)
