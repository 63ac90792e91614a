"""YAML as people mean it: `no`, `01` and `1.10` stay as written, and no key is given twice."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from e2cam.errors import E2camError
from e2cam.io import limits

# Lines on which a # may be meant as text, as in "check step #2" or "count the # of legs".
_CUT = re.compile(r"[^#]*\w \S+ #\d|(?i:.*\b(?:prompt|description|decider)): +\S+ [^#]*\w #")
_TEXT = "tag:yaml.org,2002:str"


class _Loader(yaml.CSafeLoader):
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


def decode_yaml(text: str, path: Path) -> object:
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


def line_of(keys: Sequence[int | str], text: str) -> int | None:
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
