"""`--help`: every setting, with its value and the comment beside its field."""

import inspect
import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from e2cam.io.bundled import CONF
from e2cam.workflows.config import composed, outline, settings_class, values_of

_FIELD = re.compile(r"(?m)^(?:    # (.*)\n)?    (\w+): .*?(?:  # (.*))?$")


def print_help(command: str, overrides: Sequence[str]) -> None:
    """Hydra's own takes seconds, and knows only the keys that a YAML file holds."""
    config = composed(command, overrides)
    print(f"{config.hydra.help.header}\nChoose a part with group=option:")
    for group in sorted({key.partition("@")[0] for key in config.hydra.runtime.choices}):
        files = (path for root in (CONF, Path("conf")) for path in (root / group).glob("*.yaml"))
        if "/" not in group and (options := sorted({path.stem for path in files})):
            print(f"{group}: {', '.join(options)}")
    print("\nChange a setting with key=value:")
    for key, value, kind in outline(settings_class(command), values_of(config)):
        comment = _comments(kind).get(key.rpartition(".")[2])
        print(f"{key}={_spelled(value)}" + (f"  # {comment}" if comment else ""))


def _spelled(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_spelled, value))}]"
    return json.dumps(value) if isinstance(value, bool | None) else str(value)


@cache
def _comments(kind: type) -> dict[str, str]:
    own = (base for base in reversed(kind.__mro__) if base.__module__.startswith("e2cam."))
    found = _FIELD.findall("\n".join(map(inspect.getsource, own)))
    return {name: above or beside for above, name, beside in found if above or beside}
