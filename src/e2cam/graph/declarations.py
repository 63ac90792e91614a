"""What team files and pipeline files have in common."""

import json
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, ConfigDict, StringConstraints, model_validator

from e2cam.errors import E2camError, suggest
from e2cam.files import read_text

Name = Annotated[str, StringConstraints(min_length=1, strip_whitespace=True)]


class Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        """A misspelt optional key would otherwise change the graph silently."""
        if not isinstance(data, dict):
            raise ValueError(f"expected an object with the keys {', '.join(cls.model_fields)}")
        for key in data:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        return data


def read_declaration(path: Path) -> object:
    text = read_text(path)
    try:
        return json.loads(text) if path.suffix.lower() == ".json" else yaml.safe_load(text)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise E2camError(f"{path} is not valid JSON or YAML: {error}") from error
