"""What team files and pipeline files have in common."""

import re
from collections.abc import Callable, Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError, model_validator

from e2cam.errors import E2camError, describe_invalid, suggest
from e2cam.graph.yaml_text import decode_yaml, line_of
from e2cam.io import limits
from e2cam.io.files import REPEATED, check_format, decode_json, read_text

Name = Annotated[str, StringConstraints(min_length=1, strip_whitespace=True)]
_Declared = TypeVar("_Declared")
_NO_BREAK_SPACE = re.compile(r"^[ -]*(?:\w+:)?\xa0", re.MULTILINE)  # copied from a web page
_OUR_WORD = {"agents": "nodes", "name": "id", "from": "source", "to": "target", "inputs": "reads"}


class FileEntry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    @classmethod
    def parse(cls, data: object, expected_format: str, subject: str) -> Self:
        """The format comes first, since a newer one may have keys that this release lacks."""
        for key, value in data.items() if isinstance(data, dict) else ():
            if _field_name(key) == "format":
                check_format(value, expected_format, subject)
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise E2camError(describe_invalid(error)) from error

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, data: Any) -> Any:
        """A misspelt or repeated key would otherwise change the graph silently."""
        known, fields = cls.model_fields, {}
        if not isinstance(data, dict):
            raise ValueError(f"expected an object with the keys {', '.join(known)}")
        for key, value in data.items():
            if (name := _field_name(key)) not in known:
                raise ValueError(f"unknown key {str(key)[:60]!r}. {_hint(name, value, known)}")
            if value is REPEATED or name in fields:
                raise ValueError(f"the key {name!r} {REPEATED.reason}")
            fields[name] = value
        # An optional key that is left blank has its default.
        return {k: v for k, v in fields.items() if v is not None or known[k].is_required()}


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
