"""What all HTML pages share: each is one file, escapes every text, and cannot use the network."""

import base64
import hashlib
from collections import Counter
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from e2cam.io.files import write_atomically

_FOLDER = Path(__file__).with_name("templates")


def write_page(path: Path, name: str, **context: Any) -> None:
    """Fills `<name>.html`, and inlines `page.css`, `<name>.css` and any `<name>.js`."""
    style, script = _text_of("page.css") + _text_of(f"{name}.css"), _text_of(f"{name}.js")
    policy = (
        f"default-src 'none'; style-src {_allowed(style)}; script-src {_allowed(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    templates = Environment(
        loader=FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["tally"] = lambda items: Counter(items).most_common()
    templates.filters["verdicts"] = lambda outcomes: [(o.answer, o.correct) for o in outcomes]
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    template = templates.get_template(f"{name}.html")
    page = template.render(context, policy=policy, style=style, script=script)
    write_atomically(path, page.encode(errors="replace"))  # a reply may hold half a character


def _text_of(name: str) -> str:
    return file.read_text(encoding="utf-8") if (file := _FOLDER / name).exists() else ""


def _allowed(inline: str) -> str:
    """The policy's source that admits this text, and no other."""
    checksum = base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()
    return f"'sha256-{checksum}'" if inline else "'none'"
