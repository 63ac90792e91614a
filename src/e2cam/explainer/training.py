"""From labels to a trained explainer."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from lightning import Callback
from lightning.pytorch.loggers import Logger

from e2cam.errors import E2camError
from e2cam.explainer.adaptive.training import refuse_unreplayable, train_adaptive
from e2cam.explainer.card import CARD_FILE, WEIGHTS_FILE, Card
from e2cam.explainer.checkpoint import BEST, LAST, SafeCheckpoints
from e2cam.explainer.data import LabelDataset, labels_digest, read_examples, split_by_task
from e2cam.explainer.examples import Example
from e2cam.explainer.fallback import beats_role_averages
from e2cam.explainer.fitting import Curves, Fitting
from e2cam.explainer.migrations import old_fingerprint, upgraded_weights
from e2cam.explainer.module import ExplainerModule
from e2cam.explainer.network import Network
from e2cam.explainer.options import TrainingOptions
from e2cam.explainer.targets import PARTS
from e2cam.explainer.trained import TrainedExplainer
from e2cam.hashing import derive_seed, digest
from e2cam.io.results import set_aside
from e2cam.labeling.label_file import program_in
from e2cam.plugins import code_digest

_log = logging.getLogger(__name__)


class Training:
    """`labels` are folders or files, or examples that are already in memory."""

    def __init__(
        self, labels: Sequence[Path] | Sequence[Example], options: TrainingOptions
    ) -> None:
        if options.trainer.get("accelerator") in ("cuda", "gpu") and not torch.cuda.is_available():
            raise E2camError("torch finds no CUDA device. Use trainer.accelerator=cpu.")
        ExplainerModule(Network(options.model, 1), options)  # refuses a bad setting at once
        self.options = options
        self.paths = [item for item in labels if isinstance(item, Path)]
        self._examples = [item for item in labels if isinstance(item, Example)]
        settings = options.model_dump(mode="json", include=set(TrainingOptions.model_fields))
        self.code = code_digest(settings, "e2cam.explainer", "e2cam.labeling", "e2cam.graph")
        sources = labels_digest(self.paths) if self.paths else digest(repr(self._examples))
        self.fingerprint = digest(sources, _lasting(settings))
        self._checkpoints = SafeCheckpoints(fingerprint=self.fingerprint, code=self.code)
        self._old: dict[str, Any] | None = None
        self.curves: Curves = []

    @cached_property
    def data(self) -> LabelDataset:
        if self.paths:
            return LabelDataset.read(self.paths, self.options)
        return LabelDataset.of(self._examples, self.options)

    def resume_from(self, folder: Path, may_replace: bool = False) -> int:
        """The epochs that `folder` has done of this very training. Other code's are set aside."""
        if not (folder / LAST).exists():
            return 0
        stored = self._checkpoints.load_checkpoint(folder / LAST)
        if "code" not in stored:
            examples = self._examples or read_examples(self.paths, self.options.labeler)
            if stored["fingerprint"] == old_fingerprint(examples, self.options):
                self._old = stored
        elif (stored["fingerprint"], stored["code"]) == (self.fingerprint, self.code):
            return int(stored["epoch"]) + 1
        elif stored["fingerprint"] == self.fingerprint:
            _log.warning(
                "The code has changed since %s was trained, so it is trained anew.", folder
            )
        elif not may_replace:
            raise E2camError(
                f"{folder} holds an explainer that was trained on other labels or settings. Choose "
                "another out=DIR, or delete that folder."
            )
        names = (LAST, BEST, CARD_FILE, WEIGHTS_FILE, "train.yaml")
        set_aside([folder / name for name in names if (folder / name).exists()], folder)
        return int(self._old["epoch"]) + 1 if self._old else 0

    def run(
        self,
        folder: Path | None = None,
        loggers: Sequence[Logger] = (),
        callbacks: Sequence[Callback] = (),
    ) -> TrainedExplainer:
        """With the network of the best validation epoch. Checkpoints are kept in `folder`."""
        if folder is None:
            with TemporaryDirectory() as scratch:
                return self.run(Path(scratch), loggers, callbacks)
        options, data, about = self.options, self.data, self.data.about
        if options.adaptive:
            examples = self._examples or read_examples(self.paths, options.labeler, with_calls=True)
            refuse_unreplayable(examples)
        if not about.has_signal:
            _log.warning(
                "No removal changed anything, so these labels can teach the explainer nothing."
            )
        sides = split_by_task(about.questions, options.data.validation_share, options.seed)
        module, first_epoch = self._module(sides[0])
        size = options.data.batch_size
        training, validation = map(self._with_signal, sides)
        loaders = data.loader(training, size, options.seed), data.loader(validation, 4 * size)
        fitting = Fitting(options, self._checkpoints, loggers, callbacks)
        best, self.curves = fitting.run(module, loaders, folder, first_epoch)
        may_fall_back = options.module.fallback and about.averages is not None
        card = Card(
            model=options.model,
            encoder=options.encoder,
            embedding_size=data.tensors["query"].size(1),
            pruning=options.pruning,
            budgets=tuple(map(str, options.budgets)),
            llms=tuple(about.llms),
            kinds=tuple(about.kinds),
            validation=best,
            role_averages=about.averages,
            falls_back=may_fall_back and not beats_role_averages(module, data, *sides),
            predicts_responsibility=getattr(module.network.model, "responsibility_head", None)
            is not None,
            features=about.features,
            program=program_in(self.paths),
            code=self.code,
            questions=tuple(sorted(set(about.questions))),
        )
        static = TrainedExplainer(card, module.network)
        if not options.adaptive:
            return static
        own = folder / f"adaptive-{digest(self.fingerprint, self.code, options.adaptive)[:8]}"
        adaptive, network = train_adaptive(static, examples, replace(fitting, loggers=()), own)
        return TrainedExplainer(
            card.model_copy(update={"adaptive": adaptive}), module.network, network
        )

    def _module(self, training: Sequence[int]) -> tuple[ExplainerModule, int]:
        """With the epoch at which it starts."""
        tensors, options = self.data.tensors, self.options
        torch.manual_seed(derive_seed("weights", options.seed))
        network = Network(options.model, tensors["query"].size(1), "node_responsibility" in tensors)
        network.centre_on(tensors["query"][list(training)], tensors["role"])
        if not self._old:
            return ExplainerModule(network, options), 0
        state = self._old["state_dict"].items()
        own = {k.removeprefix("network."): v for k, v in state if k.startswith("network.")}
        network.load_state_dict(upgraded_weights(own))
        # At least one epoch is left, which picks the best weights under today's loss.
        epoch = min(self._old["epoch"] + 1, options.trainer["max_epochs"] - 1)
        return ExplainerModule(network, options), epoch

    def _with_signal(self, graphs: list[int]) -> list[int]:
        """The others weigh nothing in the loss, and are often most."""
        tensors, weights = self.data.tensors, torch.zeros(len(self.data))
        for part in PARTS:
            graph = torch.repeat_interleave(tensors[f"{part}_count"])
            weights.index_add_(0, graph, tensors[f"{part}_weight"])
        counts = (weights > 0).tolist()
        is_needed = "node_responsibility" in tensors
        return [index for index in graphs if is_needed or counts[index]] or graphs


def _lasting(settings: dict[str, Any]) -> dict[str, Any]:
    """Less the settings that may change when a training resumes."""
    free = {"max_epochs", "accelerator", "patience", "cache_dir", "threads", "fallback", "adaptive"}
    return {
        k: _lasting(v) if isinstance(v, dict) else v for k, v in settings.items() if k not in free
    }
