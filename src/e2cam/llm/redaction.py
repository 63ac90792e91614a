"""Keeps passwords and API keys out of the records of a run."""

import json
import re
import sys
from contextlib import AbstractContextManager, redirect_stderr, suppress
from pathlib import Path
from typing import Any, TextIO, cast

from e2cam.io.files import write_atomically
from e2cam.llm.watchdog import keys_in

# A URL's login, the values in its query, and what follows a flag for a key. Hydra may escape them.
_KEY = re.compile(
    r"(?<=://)[^/\s]*(?=@)|(?<=\S[?&])\w+\\*=[^&\s,'\"\]]+"
    r"|(?:api[-_]key|hf[-_]token)(?!_)[\\=:,\s'\"]+(?:- )?[^\s,'\"\]]+",
    re.IGNORECASE,
)


def without_credentials(url: str) -> str:
    return re.sub(r"(?<=//)[^/]*@|\?.*", "", url)


def hide_keys(llm: dict[str, Any]) -> None:
    """In the settings of one back end."""
    if urls := llm.get("base_url"):
        shown = without_credentials
        llm["base_url"] = shown(urls) if isinstance(urls, str) else list(map(shown, urls))
    if not re.fullmatch(r"\w*", llm.get("api_key_env", "")):
        llm["api_key_env"] = "***"  # the key itself, in place of its variable's name
    for key in ("command", "extra_args"):
        if llm.get(key):
            for secret in filter(None, keys_in(llm[key])):
                llm[key] = [word.replace(secret, "***") for word in llm[key]]
    if llm.get("extra_body"):
        llm["extra_body"] = without_secrets(llm["extra_body"])


def without_secrets(settings: object) -> Any:
    """Of settings whose keys are not ours."""
    return json.loads(json.dumps(settings), object_hook=_hidden)


def _hidden(fields: dict[str, Any]) -> dict[str, Any]:
    secret = re.compile(r"(key|token|secret|password)$", re.IGNORECASE)
    return {name: "***" if secret.search(name) else value for name, value in fields.items()}


def without_keys(text: str) -> str:
    return _KEY.sub("***", text)


def hide_keys_in_file(path: Path) -> None:
    with suppress(FileNotFoundError):
        if (text := path.read_text()) != (public := without_keys(text)):
            write_atomically(path, public)


def hiding_keys_in_stderr() -> AbstractContextManager[TextIO]:
    return redirect_stderr(cast(TextIO, _WithoutKeys(sys.stderr)))


class _WithoutKeys:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(without_keys(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
