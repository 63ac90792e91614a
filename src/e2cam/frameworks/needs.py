"""What an importer or an exporter must have before it starts."""

from collections.abc import Iterator
from contextlib import contextmanager

from e2cam.errors import E2camError
from e2cam.graph.team import Team


def require_team(team: object) -> None:
    if not isinstance(team, Team):
        raise E2camError(
            f"Expected a Team, and got a {type(team).__name__}. Make one with e2cam.read_team, "
            "e2cam.Team, or an importer such as e2cam.from_langgraph."
        )


@contextmanager
def needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise E2camError(
            f'This needs {error.name or extra}. Install it with: pip install "e2cam[{extra}]"'
        ) from error
