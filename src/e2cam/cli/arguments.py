"""From the words that a user types to the overrides that Hydra reads."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from e2cam.errors import E2camError

_ONE_NAME = re.compile(r"\+*(?:out|cache_dir|task_id|graph_id|[\w.]+\.path)")
_NAMES = re.compile(r"\+*(?:explainer|labels|shards)")  # one, or a list
_INFO = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")
_FREE_TEXT = ("question",)  # no quoting gets every text past both Hydra and OmegaConf


def parse_flags(command: str, typed: Sequence[str]) -> Namespace:
    """They mean what Hydra's do, and may stand anywhere."""
    parser = ArgumentParser(f"e2cam {command}", add_help=False)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"])
    parser.add_argument("-p", "--package")
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("-cd", "--config-dir")
    parser.add_argument("-cn", "--config-name")
    parser.add_argument("-i", "--info", nargs="?", const="all", choices=_INFO)
    # Settings go first, or a bare --info would take the next one as its value.
    settings_first = sorted(typed, key=lambda word: not re.match(r"~|[^-].*=", word))
    return parser.parse_intermixed_args(settings_first)


def read_settings(typed: Sequence[str], is_sweep: bool) -> tuple[list[str], dict[str, str]]:
    """The overrides, and by key the texts that must not pass through Hydra."""
    overrides, texts = [], {}
    for word in typed:
        key, equals, value = word.partition("=")
        if equals and (name := key.lstrip("+")) in _FREE_TEXT:
            texts[name] = _decoded(name, value)
        else:
            overrides.append(f"{key}={_value(key, value, is_sweep)}" if equals else word)
    return overrides, texts


def _decoded(key: str, text: str) -> str:
    """Python escapes the bytes that the locale cannot read. In an ASCII locale, they are UTF-8."""
    try:
        return text.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise E2camError(f"The {key} is not UTF-8 text. Set the terminal to UTF-8.") from None


def _value(key: str, value: str, is_sweep: bool) -> str:
    """Hydra refuses plain paths with spaces, accents or =, and reads 2024.10 as 2024.1."""
    try:
        override = OverridesParser.create().parse_override(f"{key}={value}")
    except HydraException:
        if value.startswith("[") and value.endswith("]"):
            return f"[{','.join(_quoted(item.strip()) for item in value[1:-1].split(','))}]"
        return _quoted(value)
    is_one_name = _ONE_NAME.fullmatch(key)
    if override.is_sweep_override():
        is_misread = is_one_name and not is_sweep and override.is_choice_sweep()  # it has a comma
    else:
        is_number = isinstance(override.value(), int | float)
        is_misread = (is_one_name or _NAMES.fullmatch(key)) and is_number and not value.isdigit()
    return _quoted(value) if is_misread else value


def _quoted(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text
    return "'" + text.replace("'", "\\'") + "'"
