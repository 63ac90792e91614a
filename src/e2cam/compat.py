"""The settings of earlier releases, under their present names."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_MOVED = {
    "model.encoder": "encoder.name",
    "model.query_noise": "module.query_noise",
    "trainer.epochs": "trainer.max_epochs",
    "trainer.patience": "callbacks.early_stopping.patience",
    "trainer.batch_size": "data.batch_size",
    "trainer.learning_rate": "optimizer.lr",
    "trainer.lambda_node": "module.lambda_node",
    "trainer.lambda_wd": "module.lambda_wd",
    "trainer.averaging": "callbacks.averaging.decay",
    "trainer.validation_share": "data.validation_share",
    "trainer.edge_targets": "data.edge_targets",
}


def current_overrides(words: Sequence[str]) -> list[str]:
    """Of a command. An old key that is null asked for the default."""
    current = []
    for word in words:
        if section := re.fullmatch(r"\+*(model|trainer)=\{([^{}\[\]'\"]*)\}", word):
            pairs = (pair.split(":", 1) for pair in section[2].split(",") if ":" in pair)
            current += current_overrides(
                [f"++{section[1]}.{k.strip()}={v.strip()}" for k, v in pairs]
            )
        elif (key := word.lstrip("+").partition("=")[0]) not in _MOVED:
            current.append(word)
        elif not word.endswith("=null"):
            current.append(word.replace(key, _MOVED[key], 1))
    return current


def current_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Of `e2cam.train`, or of a stored train.yaml."""
    current = {key: dict(v) if isinstance(v, Mapping) else v for key, v in settings.items()}
    for old, new in _MOVED.items():
        section, key = old.split(".")
        if (
            isinstance(found := current.get(section), dict)
            and (value := found.pop(key, None)) is not None
        ):
            *path, last = new.split(".")
            place = current
            for step in path:
                place = place.setdefault(step, {})
            place[last] = value
    return current
