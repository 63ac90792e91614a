"""What team files and pipeline files have in common."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, fields
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar, cast

from pydantic import ConfigDict, GetCoreSchemaHandler, StringConstraints, ValidationError
from pydantic_core.core_schema import no_info_before_validator_function

from e2cam.errors import E2camError, describe_invalid, suggest
from e2cam.graph.yaml_text import decode_yaml, line_of
from e2cam.io import limits
from e2cam.io.files import REPEATED, check_format, decode_json, read_text
from e2cam.settings import adapter

Name = Annotated[str, StringConstraints(min_length=1, strip_whitespace=True)]
_Declared = TypeVar("_Declared")
_NO_BREAK_SPACE = re.compile(r"^[ -]*(?:\w+:)?\xa0", re.MULTILINE)  # copied from a web page
_OUR_WORD = {"agents": "nodes", "name": "id", "from": "source", "to": "target", "inputs": "reads"}


class Declared:
    """The base of a dataclass that a file declares. Its annotations check what is read."""

    __pydantic_config__ = ConfigDict(coerce_numbers_to_str=True)

    @classmethod
    def parse(cls, data: object, expected_format: str, subject: str) -> Self:
        """The format comes first, since a newer one may have keys that this release lacks."""
        if isinstance(data, dict):
            for key in (key for key in data if _field_name(key) == "format"):
                check_format(data[key], expected_format, subject)
            data = {key: value for key, value in data.items() if _field_name(key) != "format"}
        try:
            return cast(Self, adapter(cls).validate_python(data))
        except ValidationError as error:
            raise E2camError(describe_invalid(error)) from error

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> Any:
        required = {field.name: field.default is MISSING for field in fields(source)}
        return no_info_before_validator_function(partial(_read_keys, required), handler(source))


def _read_keys(required: Mapping[str, bool], data: object) -> dict[str, object]:
    """A misspelt or repeated key would otherwise change the graph silently."""
    if not isinstance(data, dict):
        raise ValueError(f"expected an object with the keys {', '.join(required)}")
    found = {}
    for key, value in data.items():
        if (name := _field_name(key)) not in required:
            raise ValueError(f"unknown key {str(key)[:60]!r}. {_hint(name, value, required)}")
        if value is REPEATED or name in found:
            raise ValueError(f"the key {name!r} {REPEATED.reason}")
        found[name] = value
    # An optional key that is left blank has its default.
    return {name: value for name, value in found.items() if value is not None or required[name]}


def read_declaration(path: Path, build: Callable[[object], _Declared]) -> _Declared:
    """What `build` makes of the file. Its refusals gain the file's name and, if known, the line."""
    text = read_text(path, limits.DECLARATION_BYTES)
    where = ""  # a fault of syntax names its own place
    try:
        data, where = _decode(text, path), f"{path}: "
        return build(data)
    except E2camError as error:
        cause = error.__cause__
        if isinstance(cause, ValidationError) and (line := line_of(cause.errors()[0]["loc"], text)):
            where = f"{path}, line {line}: "
        hint = ""
        if space := _NO_BREAK_SPACE.search(text):
            hint = (
                f" Line {text.count(chr(10), 0, space.end()) + 1} has a no-break space. Retype it."
            )
        raise E2camError(f"{where}{error}{hint}") from error


def _decode(text: str, path: Path) -> object:
    """The content decides, since extensions are often wrong."""
    if text.lstrip().startswith(("{", "[", "//")):
        try:
            data, end = decode_json(text, len(text) - len(text.lstrip()), path)
            if text[end:].strip():
                raise E2camError(f"{path}: more follows the end of the JSON. Keep one object.")
            return data
        except E2camError:
            if path.suffix.lower() == ".json":  # as YAML, a missing comma could join two values
                raise
    return decode_yaml(text, path)


def _hint(name: str, value: object, known: Collection[str]) -> str:
    if _OUR_WORD.get(name) in known:
        return suggest(_OUR_WORD[name], known)
    if value is None and not get_close_matches(name, known):  # {prompt: Add, then check}
        return f"Put quotes around a text with a comma. {suggest(name, known)}"
    return suggest(name, known)


def _field_name(key: object) -> str:
    return re.sub(r"[\s-]+", "_", str(key).strip().lower())
