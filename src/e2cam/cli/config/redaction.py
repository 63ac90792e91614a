"""Keeps passwords and API keys out of the records of a run."""

import re
import sys
from contextlib import AbstractContextManager, redirect_stderr, suppress
from pathlib import Path
from typing import Any, TextIO, cast

from e2cam.io.files import write_atomically
from e2cam.llm.endpoint import without_credentials

# A URL's login, the values in its query, and what follows a flag for a key. Hydra may escape them.
_KEY = re.compile(
    r"(?<=://)[^/\s]*(?=@)|(?<=\S[?&])\w+\\*=[^&\s,'\"\]]+"
    r"|(?:api[-_]key|hf[-_]token)(?!_)[\\=,\s'\"]+(?:- )?[^\s,'\"\]]+",
    re.IGNORECASE,
)


def hide_keys(llm: dict[str, Any]) -> None:
    """In the settings of one back end."""
    if urls := llm.get("base_url"):
        shown = without_credentials
        llm["base_url"] = shown(urls) if isinstance(urls, str) else list(map(shown, urls))
    if not re.fullmatch(r"\w*", llm.get("api_key_env", "")):
        llm["api_key_env"] = "***"  # the key itself, in place of its variable's name
    for key in ("command", "extra_args"):
        if llm.get(key):
            line = "\0".join(llm[key])
            secret = r"((?:api[-_]key|hf[-_]token)[=\0])[^\0]*"
            llm[key] = re.sub(secret, r"\1***", line, flags=re.IGNORECASE).split("\0")


def hide_keys_in_file(path: Path) -> None:
    with suppress(FileNotFoundError):
        if (text := path.read_text()) != (public := _KEY.sub("***", text)):
            write_atomically(path, public)


def hiding_keys_in_stderr() -> AbstractContextManager[TextIO]:
    return redirect_stderr(cast(TextIO, _WithoutKeys(sys.stderr)))


class _WithoutKeys:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(_KEY.sub("***", text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
