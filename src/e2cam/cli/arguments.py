"""From the words that a user types to the overrides that Hydra reads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

_SWEEP_FLAGS = ("-m", "--multirun")
_ONE_PATH = re.compile(r"\+*(?:out|cache_dir|replies|[\w.]+\.path)")
_FREE_TEXT = ("question",)  # no quoting gets every text past both Hydra and OmegaConf


@dataclass(frozen=True)
class Arguments:
    is_sweep: bool
    words: tuple[str, ...]  # for Hydra, with a stand-in for each free text
    texts: dict[str, str]  # by key, as they were typed

    @classmethod
    def parse(cls, typed: Sequence[str]) -> "Arguments":
        words, texts = [], {}
        is_sweep = any(word in _SWEEP_FLAGS for word in typed)
        for word in typed:
            key, equals, value = word.partition("=")
            if equals and key.lstrip("+") in _FREE_TEXT:
                texts[key.lstrip("+")] = value
                words.append(f"{key}=given")
            elif word not in _SWEEP_FLAGS:
                words.append(_quoted(word, is_sweep))
        return cls(is_sweep, tuple(words), texts)

    @property
    def is_plain(self) -> bool:
        """With none of Hydra's other flags, and its usual sweeper."""
        return not any(re.match(r"-|\+*hydra[./](sweeper|mode)", word) for word in self.words)

    @property
    def launcher(self) -> str | None:
        """None where jobs run in this process."""
        name = dict(word.partition("=")[::2] for word in self.words).get("hydra/launcher")
        return None if name == "basic" else name

    @property
    def swept_keys(self) -> frozenset[str]:
        overrides = OverridesParser.create().parse_overrides(list(self.words))
        return frozenset(o.get_key_element() for o in overrides if o.is_sweep_override())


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
    if override.is_sweep_override():
        is_misread = not is_sweep and override.is_choice_sweep()  # it has a comma
    else:
        is_misread = isinstance(override.value(), int | float)
    return f"{key}={_quote(value)}" if is_misread and _ONE_PATH.fullmatch(key) else argument


def _quote(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text
    return "'" + text.replace("'", "\\'") + "'"
