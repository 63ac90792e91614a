"""Fitting a designer: once, after which it lies beside the call store under a digest."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from e2cam.designers.options import CARD_FILE, OPTIONS, DesignerOptions
from e2cam.designers.topology import AnyTopology
from e2cam.errors import E2camError
from e2cam.hashing import digest, question_digest
from e2cam.io.console import say
from e2cam.io.files import read_text, write_atomically
from e2cam.io.locks import in_turn
from e2cam.io.results import replacing
from e2cam.labeling.labels import Failure
from e2cam.llm.calls import Sampling
from e2cam.llm.store import CallStore
from e2cam.sharding.shard import copy_calls
from e2cam.tasks.datasets.sources import AnyDataset, Dataset, training_share
from e2cam.workflows.command import Result, current_sweep
from e2cam.workflows.session import Session, SessionSettings

if TYPE_CHECKING:
    from e2cam.designers.network import LearnedDesigner


class DesignSettings(SessionSettings):
    command = "design"

    dataset: AnyDataset
    topology: AnyTopology


def run(settings: DesignSettings) -> Result:
    topology = settings.topology
    if not isinstance(topology, DesignerOptions):
        raise E2camError(
            f"topology={topology.name} has nothing to fit. Choose from: {', '.join(OPTIONS)}."
        )
    if topology.path:
        raise E2camError("topology.path loads a fitted designer. To save one, use out=DIR.")
    if settings.dataset.split_for("calibration") == "test":
        raise E2camError("Designers are fitted on the calibration split. Leave out dataset.split.")
    stored = StoredDesigner(topology, settings.dataset, settings.sampling)
    session = Session(settings, stored.tasks)
    folder = settings.folder(topology.name) if settings.out else stored.folder(session)
    with session.locked(folder):
        with session:
            designer = stored.designer(session, retry=True)
        if designer is None or settings.dry_run:
            return Result(calls=session.calls)
        with settings.replacing(folder) as draft:
            designer.save(draft)
    say(f"The designer is in {folder}. Commands with the same settings and cache_dir reuse it.")
    lost = designer.card.failures.items()
    failures = [Failure(kind=kind, reason=x.reason) for kind, x in lost for _ in range(x.runs)]
    return Result(folder, session.calls, failures)


class StoredDesigner:
    def __init__(self, topology: DesignerOptions, dataset: Dataset, sampling: Sampling) -> None:
        self.options = topology.shortened(training_share(topology.limit))
        # Labelling and evaluation differ in temperature, and must still share one designer.
        self._sampling = replace(sampling, temperature=topology.temperature)
        sources = {} if topology.path else topology.fitting_tasks(dataset)
        self.tasks = [task for tasks in sources.values() for task in tasks]
        self.most_calls = self.options.most_calls(self.tasks) if self.tasks else 0
        self._title = f"{topology.name} on {', '.join(sources)}"

    def folder(self, session: Session) -> Path:
        tasks = [task.plain for task in self.tasks]
        key = digest(session.identity, [self.options.hyperparameters, vars(self._sampling), tasks])
        own = session.cache_dir / "designers" / f"{self.options.name}-{key[:12]}"
        return self.options.path or own

    def questions(self) -> Collection[str]:
        """Digests of those that it was, or will be, fitted on."""
        if self.options.path:
            return self.options.load(self.options.path).card.questions
        return [question_digest(task.statement) for task in self.tasks]

    def designer(self, session: Session, retry: bool = False) -> "LearnedDesigner | None":
        """Loaded, or else fitted. A dry run counts the calls of the fit, and gets None.

        With `retry`, a fit that left out failed runs is repeated.
        """
        folder, shard = self.folder(session), session.shard.index if session.shard else 0
        if self._is_missing(folder, retry):
            if session.dry_run:
                if not shard:  # the shards share one fit
                    session.expect("design", self.most_calls, once_for=folder)
                return None
            # Only shard 0, and the shards launched with it, are sure to share a cache_dir.
            if shard > (sweep.number if (sweep := current_sweep.get()) else 0):
                raise E2camError(
                    f"All shards need the same {self.options.name}, and {session.cache_dir} has "
                    "none. Fit it once, with `e2cam design out=DIR` and these llm, dataset and "
                    "topology settings, and give every shard topology.path=DIR. Where the shards "
                    "share that cache_dir, it is enough to let shard=0 fit it first."
                )
            with in_turn(folder):
                if self._is_missing(folder, retry):  # unless another job did it meanwhile
                    self._fit(session, folder)
        designer = self.options.load(folder)
        if (card := designer.card).failed or card.cut_off:
            session.caveats.warn(
                f"Fitting {folder.name}: {card.failed:,} runs failed and are left out, and "
                f"{card.cut_off:,} replies were cut off."
            )
        return designer

    def _is_missing(self, folder: Path, retry: bool) -> bool:
        if not (folder / CARD_FILE).exists():
            return not self.options.path
        return retry and self.options.load(folder).card.failed > 0

    def _fit(self, session: Session, folder: Path) -> None:
        from e2cam.designers.learned import fit_designer

        folder.mkdir(exist_ok=True)
        if session.shard:
            _take_over(folder / ".fitted_by", session.calls_dir)
        say(f"Fitting {self._title}: {len(self.tasks):,} tasks, at most {self.most_calls:,} calls.")
        fit = partial(fit_designer, self.options, self.tasks)
        designer = session.run("Designing", self.most_calls, fit, self._sampling)
        with replacing(folder) as draft:
            designer.save(draft)


def _take_over(note: Path, calls_dir: Path) -> None:
    """A shard that died in mid-fit left its calls in its own store."""
    earlier = Path(read_text(note)) if note.exists() else calls_dir
    if earlier.resolve() != calls_dir.resolve():
        with closing(CallStore(calls_dir)) as store:
            copy_calls(earlier, store)
    write_atomically(note, str(calls_dir.resolve()))
