"""Reading a team file or a pipeline file, as JSON or YAML, with messages that name each slip."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import MISSING, fields
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar, cast

import yaml
from pydantic import ConfigDict, GetCoreSchemaHandler, StringConstraints, ValidationError
from pydantic_core.core_schema import no_info_before_validator_function

from e2cam.errors import E2camError, describe_invalid, suggest
from e2cam.io import limits
from e2cam.io.files import REPEATED, check_format, decode_json, read_text
from e2cam.settings import adapter

Name = Annotated[str, StringConstraints(min_length=1, strip_whitespace=True)]
_Declared = TypeVar("_Declared")
_NO_BREAK_SPACE = re.compile(r"^[ -]*(?:\w+:)?\xa0", re.MULTILINE)  # copied from a web page
_OUR_WORD = {"agents": "nodes", "name": "id", "from": "source", "to": "target", "inputs": "reads"}
# Lines on which a # may be meant as text, as in "check step #2" or "count the # of legs".
_CUT = re.compile(r"[^#]*\w \S+ #\d|(?i:.*\b(?:prompt|description|decider)): +\S+ [^#]*\w #")
_TEXT = "tag:yaml.org,2002:str"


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
        cause, hint = error.__cause__, ""
        if isinstance(cause, ValidationError) and (n := _line_of(cause.errors()[0]["loc"], text)):
            where = f"{path}, line {n}: "
        if space := _NO_BREAK_SPACE.search(text):
            line = 1 + text.count("\n", 0, space.end())
            hint = f" Line {line} has a no-break space. Retype it."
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
    return _decode_yaml(text, path)


def _hint(name: str, value: object, known: Collection[str]) -> str:
    if _OUR_WORD.get(name) in known:
        return suggest(_OUR_WORD[name], known)
    if value is None and not get_close_matches(name, known):  # {prompt: Add, then check}
        return f"Put quotes around a text with a comma. {suggest(name, known)}"
    return suggest(name, known)


def _field_name(key: object) -> str:
    return re.sub(r"[\s-]+", "_", str(key).strip().lower())


class _Loader(yaml.CSafeLoader):
    """YAML as people mean it: `no`, `01` and `1.10` stay as written, and no key is given twice."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._checked: set[yaml.Node] = set()

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        if node not in self._checked:  # once merged, it rightly holds overridden keys
            self._checked.add(node)
            values: dict[str, object] = {}
            for key, value in node.value:
                is_name = isinstance(key, yaml.ScalarNode) and key.value != "<<"
                if is_name and values.setdefault(key.value, value.value) != value.value:
                    problem = f"the key {key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        super().flatten_mapping(node)


for _kind in ("bool", "int", "float", "timestamp", "value", "binary"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.yaml_constructors[_TEXT])


def _decode_yaml(text: str, path: Path) -> object:
    try:
        lines = re.split("[\n\x85\u2028\u2029]", text)  # as YAML counts them
        for event in _events(text, path):
            is_plain = isinstance(event, yaml.ScalarEvent) and event.value and not event.style
            end = event.end_mark if is_plain else None
            if end and lines[end.line].startswith(" #", end.column) and _CUT.match(lines[end.line]):
                raise E2camError(
                    f"{path}, line {end.line + 1}: # ends the text there. Quote the text or, if a "
                    "comment is meant, put two spaces before it."
                )
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        cause = ", ".join(filter(None, [error.context, error.problem]))
        written = "".join(text.split("\n")[line : line + 1])[:60]
        raise E2camError(
            f"{path}, line {line + 1}: not valid YAML at {written!r} ({cause}). Correct it there "
            "or on the line before. Indent with spaces, and quote a text that holds punctuation."
        ) from error
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n")
        raise E2camError(f"{path}, line {line + 1}: {error.reason}. Remove it.") from error


def _line_of(keys: Sequence[int | str], text: str) -> int | None:
    """Where the value under these keys starts, or else the nearest that holds it. JSON will do."""
    try:
        node = yaml.compose(text.replace("\t", " "), _Loader)
    except yaml.YAMLError:
        return None
    for key in keys:
        if isinstance(node, yaml.SequenceNode):
            node = dict(enumerate(node.value)).get(key, node) if isinstance(key, int) else node
        elif isinstance(node, yaml.MappingNode):
            node = next((value for name, value in node.value if name.value == key), node)
    return node.start_mark.line + 1 if node else None


def _events(text: str, path: Path) -> Iterator[yaml.Event]:
    """Sized before anything is built: a few aliases can stand for billions."""
    values = characters = 0
    unclosed: list[tuple[str | None, int, int]] = []
    sizes: dict[str | None, tuple[int, int]] = {}
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, values, characters))
            limits.NESTING.check(len(unclosed), path)
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = unclosed.pop()
            sizes[anchor] = (values - values_before, characters - characters_before)
        elif isinstance(event, yaml.ScalarEvent | yaml.AliasEvent):
            if isinstance(event, yaml.ScalarEvent):
                sizes[event.anchor] = (1, len(event.value))
            elif any(event.anchor == anchor for anchor, _, _ in unclosed):
                raise limits.NESTING.error(f"{path}, with an alias inside its own anchor,")
            more_values, more_characters = sizes.get(event.anchor, (0, 0))
            values, characters = values + more_values, characters + more_characters
        limits.YAML_VALUES.check(values, path)
        if characters > limits.DECLARATION_BYTES.most:
            raise limits.DECLARATION_BYTES.error(f"{path}, with its aliases written out,")
        yield event
