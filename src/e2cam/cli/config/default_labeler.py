"""`e2cam label` uses `fast` by default, and `paper` where a command can only have meant that."""

import re
from collections.abc import Sequence
from pathlib import Path

from hydra.core.hydra_config import HydraConfig

from e2cam.labeling.e2.options import FastOptions, LabelerOptions, PaperOptions
from e2cam.labeling.label_file import FILE_NAME, LabelFile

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


def is_left_to_us(options: LabelerOptions) -> bool:
    typed = HydraConfig.get().overrides.task if HydraConfig.initialized() else ()
    is_default = options == FastOptions(repetitions=options.repetitions)
    return is_default and "labeler" not in _keys(typed)


def holds_paper_labels(folder: Path) -> bool:
    first = next(LabelFile(folder).scan(), None) if (folder / FILE_NAME).exists() else None
    return first is not None and first[0].conditions.labeler == "paper"


def _keys(words: Sequence[str]) -> set[str]:
    """`labeler={paired:true}` sets labeler.paired, and chooses no labeler."""
    keys = set()
    for word in filter(lambda word: "=" in word, words):  # not the `labeler` of `--package labeler`
        key, _, value = word.lstrip("+").partition("=")
        inner = re.findall(r"(\w+)\s*:", value) if value.startswith("{") else ()
        keys |= {f"{key}.{name}" for name in inner} or {key}
    return keys
