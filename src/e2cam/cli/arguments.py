"""From the words that a user types to the overrides that Hydra reads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from e2cam.errors import E2camError
from e2cam.workflows.config import forced

_SWEEP_FLAGS = ("-m", "--multirun")
_ONE_NAME = re.compile(r"\+*(?:out|cache_dir|task_id|graph_id|[\w.]+\.path)")
_NAMES = re.compile(r"\+*(?:explainer|labels|shards)")  # one, or a list
_FREE_TEXT = ("question",)  # no quoting gets every text past both Hydra and OmegaConf


@dataclass(frozen=True)
class Arguments:
    is_sweep: bool
    words: tuple[str, ...]  # for Hydra
    texts: dict[str, str]  # by key, as they were typed

    @classmethod
    def parse(cls, typed: Sequence[str]) -> "Arguments":
        words, texts = [], {}
        is_sweep = any(word in _SWEEP_FLAGS for word in typed)
        for word in typed:
            key, equals, value = word.partition("=")
            if equals and (name := key.lstrip("+")) in _FREE_TEXT:
                texts[name] = _decoded(name, value)
            elif word not in _SWEEP_FLAGS:
                words.append(forced(_quoted(word, is_sweep)))
        return cls(is_sweep, tuple(words), texts)

    @property
    def is_plain(self) -> bool:
        """With none of Hydra's other flags, and its usual sweeper."""
        return not any(re.match(r"-|\+*hydra[./](sweeper|mode)", word) for word in self.words)

    @property
    def overrides_then_flags(self) -> list[str]:
        """Hydra's own parser wants the overrides in one run."""
        words = [*self.words, *["-m"] * self.is_sweep]
        return sorted(words, key=lambda word: not re.match(r"~|[^-].*=", word))

    @property
    def launcher(self) -> str | None:
        """None where jobs run in this process."""
        name = dict(word.partition("=")[::2] for word in self.words).get("hydra/launcher")
        return None if name == "basic" else name

    @property
    def swept_keys(self) -> frozenset[str]:
        overrides = OverridesParser.create().parse_overrides(list(self.words))
        return frozenset(
            o.get_key_element().lstrip("+") for o in overrides if o.is_sweep_override()
        )


def _decoded(key: str, text: str) -> str:
    """Python escapes the bytes that the locale cannot read. In an ASCII locale, they are UTF-8."""
    try:
        return text.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise E2camError(f"The {key} is not UTF-8 text. Set the terminal to UTF-8.") from None


def _quoted(argument: str, is_sweep: bool) -> str:
    """Hydra refuses plain paths with spaces, accents or =, and reads 2024.10 as 2024.1."""
    key, equals, value = argument.partition("=")
    if not equals or argument.startswith("-"):
        return argument
    try:
        override = OverridesParser.create().parse_override(argument)
    except HydraException:
        if value.startswith("[") and value.endswith("]"):
            return f"{key}=[{','.join(_quote(item.strip()) for item in value[1:-1].split(','))}]"
        return f"{key}={_quote(value)}"
    is_one_name = _ONE_NAME.fullmatch(key)
    if override.is_sweep_override():
        is_misread = is_one_name and not is_sweep and override.is_choice_sweep()  # it has a comma
    else:
        is_number = isinstance(override.value(), int | float)
        is_misread = (is_one_name or _NAMES.fullmatch(key)) and is_number and not value.isdigit()
    return f"{key}={_quote(value)}" if is_misread else argument


def _quote(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text
    return "'" + text.replace("'", "\\'") + "'"
