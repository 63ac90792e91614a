"""What all HTML pages share: each is one file, escapes every text, and cannot use the network."""

import base64
import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from e2cam.io.files import write_atomically

_FOLDER = "templates"


def write_page(path: Path, name: str, scripts: Sequence[str] = (), **context: Any) -> None:
    """Fills `<name>.html`, and inlines `page.css`, `<name>.css` and the scripts."""
    style, script = _joined(["page.css", f"{name}.css"]), _joined(scripts)
    policy = (
        f"default-src 'none'; style-src {_allowed(style)}; script-src {_allowed(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    templates = Environment(
        loader=PackageLoader(__package__, _FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["tally"] = _tally
    templates.filters["verdicts"] = lambda outcomes: [(o.answer, o.correct) for o in outcomes]
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    template = templates.get_template(f"{name}.html")
    page = template.render(context, policy=policy, style=style, script=script)
    write_atomically(path, page.encode(errors="replace"))  # a reply may hold half a character


def _tally(items: Iterable[Hashable]) -> list[tuple[Hashable, int]]:
    return Counter(items).most_common()


def _joined(names: Sequence[str]) -> str:
    folder = files(__package__) / _FOLDER
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)


def _allowed(inline: str) -> str:
    """The policy's source that admits this text, and no other."""
    checksum = base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()
    return f"'sha256-{checksum}'" if inline else "'none'"
