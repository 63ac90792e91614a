"""`e2cam label` uses `fast` by default, and `paper` where a command can only have meant that."""

import re
from collections.abc import Sequence

from e2cam.labeling.e2.options import FastOptions, PaperOptions

PAPER_KEYS = {
    f"labeler.{key}" for key in PaperOptions.model_fields.keys() - FastOptions.model_fields
}
FAST_KEYS = {
    f"labeler.{key}" for key in FastOptions.model_fields.keys() - PaperOptions.model_fields
}


def with_implied_labeler(words: Sequence[str]) -> Sequence[str]:
    keys = _keys(words)
    is_implied = "labeler" not in keys and (keys & PAPER_KEYS or "labeler.name=paper" in words)
    return ["labeler=paper", *words] if is_implied else words


def chooses_labeler(words: Sequence[str]) -> bool:
    return "labeler" in _keys(words)


def _keys(words: Sequence[str]) -> set[str]:
    """`labeler={paired:true}` sets labeler.paired, and chooses no labeler."""
    keys = set()
    for word in filter(lambda word: "=" in word, words):  # not the `labeler` of `--package labeler`
        key, _, value = word.lstrip("+").partition("=")
        inner = re.findall(r"(\w+)\s*:", value) if value.startswith("{") else ()
        keys |= {f"{key}.{name}" for name in inner} or {key}
    return keys
