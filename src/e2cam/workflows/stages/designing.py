"""Designers are fitted once, and kept beside the call store under a digest of their inputs."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from e2cam.designers.options import CARD_FILE, DesignerOptions
from e2cam.errors import E2camError
from e2cam.hashing import digest, question_digest
from e2cam.io.console import say
from e2cam.io.files import read_text, write_atomically
from e2cam.io.locks import exclusive, in_turn
from e2cam.io.results import replacing
from e2cam.llm.calls import Sampling
from e2cam.llm.store import CallStore
from e2cam.sharding.shard import copy_calls
from e2cam.tasks.datasets.sources import (
    BenchmarkName,
    Dataset,
    PublicBenchmark,
    dataset_named,
    training_share,
)
from e2cam.tasks.task import Task
from e2cam.workflows.command import current_sweep
from e2cam.workflows.session import Session

if TYPE_CHECKING:
    from e2cam.designers.network import LearnedDesigner


class StoredDesigner:
    def __init__(self, topology: DesignerOptions, dataset: Dataset, sampling: Sampling) -> None:
        self._topology, self.graphs = topology, topology.graphs
        self.options = topology.shortened(training_share(topology.limit))
        # Labelling and evaluation differ in temperature, and must still share one designer.
        self._sampling = replace(sampling, temperature=topology.temperature)
        datasets = [] if topology.path else _datasets(topology, dataset)
        self.tasks: list[Task] = [
            task for source in datasets for task in source.load("calibration")[: topology.limit]
        ]
        if any(task.lacks_answer for task in self.tasks):
            raise E2camError(
                "A designer is fitted on tasks with answers. Name some in topology.fit_on."
            )
        self._title = f"{topology.name} on {', '.join(source.title for source in datasets)}"

    def folder(self, session: Session) -> Path:
        name = self._topology.name
        inputs = [
            self.options.hyperparameters,
            vars(self._sampling),
            [task.plain for task in self.tasks],
        ]
        own = session.cache_dir / "designers" / f"{name}-{digest(session.identity, inputs)[:12]}"
        return self._topology.path or own

    def questions(self) -> Collection[str]:
        if self._topology.path:
            return self._topology.load(self._topology.path).card.questions
        return [question_digest(task.statement) for task in self.tasks]

    def designer(self, session: Session, retry: bool = False) -> "LearnedDesigner | None":
        """Loaded, or else fitted. A dry run counts the calls of the fit, and gets None.

        With `retry`, a fit that left out failed runs is repeated.
        """
        folder, calls = self.folder(session), self.options.most_calls(self.tasks)

        def is_missing() -> bool:
            if self._topology.path:
                return False
            if not (folder / CARD_FILE).exists():
                return True
            return retry and self._topology.load(folder).card.failed > 0

        if is_missing():
            if session.dry_run:
                if not (session.shard and session.shard.index):  # the shards share one fit
                    session.expect("design", calls, once_for=folder)
                return None
            self._refuse_a_second_fit(session)
            with in_turn(folder):
                if is_missing():  # unless another job did it meanwhile
                    self._fit(session, folder, calls)
        designer = self._topology.load(folder)
        card = designer.card
        if card.failed or card.cut_off:
            session.caveats.warn(
                f"Fitting {folder.name}: {card.failed:,} runs failed and are left out, and "
                f"{card.cut_off:,} replies were cut off."
            )
        return designer

    def _fit(self, session: Session, folder: Path, calls: int) -> None:
        from e2cam.designers.learned import fit_designer

        with exclusive(folder, wait=True):
            if session.shard:
                _take_over(folder / ".fitted_by", session.calls_dir)
            say(f"Fitting {self._title}: {len(self.tasks):,} tasks, at most {calls:,} calls.")
            fit = partial(fit_designer, self.options, self.tasks)
            designer = session.run("Designing", calls, fit, self._sampling)
            with replacing(folder) as draft:
                designer.save(draft)

    def _refuse_a_second_fit(self, session: Session) -> None:
        """Only shard 0, and the shards launched with it, are sure to share a cache_dir."""
        sweep = current_sweep.get()
        if session.shard and session.shard.index > (sweep.number if sweep else 0):
            raise E2camError(
                f"All shards need the same {self._topology.name}, and {session.cache_dir} has "
                "none. Fit it once, with `e2cam design out=DIR` and these llm, dataset and "
                "topology settings, and give every shard topology.path=DIR. Where the shards share "
                "that cache_dir, it is enough to let shard=0 fit it first."
            )


def _take_over(note: Path, calls_dir: Path) -> None:
    """A shard that died in mid-fit left its calls in its own store."""
    earlier = Path(read_text(note)) if note.exists() else calls_dir
    if earlier.resolve() != calls_dir.resolve():
        with closing(CallStore(calls_dir)) as store:
            copy_calls(earlier, store)
    write_atomically(note, str(calls_dir.resolve()))


def _datasets(topology: DesignerOptions, dataset: Dataset) -> list[Dataset]:
    names = topology.fit_on
    if not names and topology.name == "ofa_mas" and isinstance(dataset, PublicBenchmark):
        names = get_args(BenchmarkName)  # its point is one model for all domains
    return [dataset_named(name) for name in sorted(set(names))] or [dataset]
