"""What an importer or an exporter must have before it starts."""

from collections.abc import Iterator
from contextlib import contextmanager

from e2cam.errors import E2camError


@contextmanager
def needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise E2camError(
            f'This needs {error.name or extra}. Install it with: pip install "e2cam[{extra}]"'
        ) from error
