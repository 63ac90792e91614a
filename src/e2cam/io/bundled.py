"""Where the configs and examples are: inside an installed wheel, or else in the checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]

CONF = _ROOT / "conf"
EXAMPLES = _ROOT / "data" / "examples"
EXAMPLE_LABELS = EXAMPLES / "labels"
SPECIALISTS_LABELS = EXAMPLES / "specialists" / "labels"
SPECIALISTS_HELD_OUT = EXAMPLES / "specialists" / "held_out"
PIPELINES = _ROOT / "data" / "pipelines"
TEAMS = _ROOT / "data" / "teams"
PUBLISHED = _ROOT / "data" / "published"
