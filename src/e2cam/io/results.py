"""Writing a run's results over an earlier run's, so that none is lost and the two never mix."""

import filecmp
import logging
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

_log = logging.getLogger(__name__)


@contextmanager
def replacing(folder: Path, companions: Collection[str] = ()) -> Iterator[Path]:
    """Gives a draft folder, whose files then move to `folder`. The caller holds its lock.

    Files that they would change move to `earlier/N` first. `companions` belong with those, and are
    no results in themselves or are not written by every run.
    """
    draft = folder / ".draft"
    shutil.rmtree(draft, ignore_errors=True)  # a killed job's
    draft.mkdir()
    try:
        yield draft
        # In reverse, so that a designer's card, which marks it as complete, follows its weights.
        names = sorted((path.name for path in draft.iterdir()), reverse=True)
        old = [folder / name for name in {*names, *companions} if (folder / name).exists()]
        results = (path for path in old if path.name not in companions)
        if not all(filecmp.cmp(path, draft / path.name, shallow=False) for path in results):
            set_aside(old, folder)
        for name in names:
            (draft / name).replace(folder / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def set_aside(files: Collection[Path], folder: Path) -> None:
    parent = folder / "earlier"
    kept = next(path for number in count(1) if not (path := parent / str(number)).exists())
    kept.mkdir(parents=True)
    for path in files:
        path.replace(kept / path.name)
    _log.warning("%s held other results, which are now in %s.", folder, kept)
