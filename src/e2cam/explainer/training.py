"""From examples to a trained explainer."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import Logger

from e2cam.encoder import load_encoder
from e2cam.errors import E2camError
from e2cam.explainer import checkpoint
from e2cam.explainer.datamodule import LabelDataModule
from e2cam.explainer.examples import Example, SignedExample, feature_means
from e2cam.explainer.module import ExplainerModule
from e2cam.explainer.network import ExplainerNetwork
from e2cam.explainer.options import Architecture, Schedule, filled_in
from e2cam.explainer.pruner import Card, Pruner
from e2cam.graph.budget import BUDGET_GRID, Budget
from e2cam.graph.pruning import PruningRule
from e2cam.graph.team_file import graph_id
from e2cam.hashing import derive_seed, digest, question_digest

_MAY_CHANGE_ON_RESUME = ("epochs", "patience", "accelerator")


@dataclass(frozen=True)
class Recipe:
    architecture: Architecture = Architecture()
    schedule: Schedule = Schedule()
    pruning: PruningRule = PruningRule()
    budgets: tuple[Budget, ...] = BUDGET_GRID
    seed: int = 0


class Training:
    def __init__(self, examples: Sequence[Example], recipe: Recipe) -> None:
        if recipe.schedule.accelerator == "cuda" and not torch.cuda.is_available():
            raise E2camError("torch finds no CUDA device. Use trainer.accelerator=cpu.")
        signed = any(isinstance(example, SignedExample) for example in examples)
        recipe = replace(
            recipe,
            architecture=filled_in(recipe.architecture, signed),
            schedule=filled_in(recipe.schedule, signed),
        )
        self._examples, self._recipe = examples, recipe
        self.graphs = len(examples)
        self.fingerprint = _fingerprint(examples, recipe)
        self._checkpoints = checkpoint.GuardedCheckpoints(self.fingerprint)
        self._last: Path | None = None
        self._resumed: dict[str, Any] | None = None

    def resume_from(self, folder: Path) -> int:
        """Keep a checkpoint in `folder`, and return the epochs that it has already done."""
        self._last = folder / checkpoint.FILE_NAME
        if not self._last.exists():
            return 0
        self._resumed = self._checkpoints.load_checkpoint(self._last)
        return int(self._resumed["epoch"]) + 1

    def run(self, logger: Logger | None = None, callbacks: Sequence[Callback] = ()) -> Pruner:
        """Train, and return the network of the best validation epoch."""
        examples, recipe, schedule = self._examples, self._recipe, self._recipe.schedule
        encoder = load_encoder(recipe.architecture.encoder)
        data = LabelDataModule(
            examples, encoder, recipe.budgets, recipe.pruning, schedule, recipe.seed
        )
        torch.manual_seed(derive_seed("weights", recipe.seed))
        graphs = data.training_batch()
        embedding_size = graphs.query.size(1)
        blames = any(example.responsibility for example in examples)
        network = ExplainerNetwork(recipe.architecture, embedding_size, blames)
        network.centre_on(graphs)
        module = ExplainerModule(network, recipe.budgets, schedule, recipe.seed)
        if self._resumed:
            module.load_state_dict(self._resumed["state_dict"])
            module.on_load_checkpoint(self._resumed)
        if not (self._resumed and module.is_done_after(self._resumed["epoch"])):
            self._fit(module, data, logger, callbacks)
        if not module.best:
            raise E2camError("The loss is not a number. Lower trainer.learning_rate.")
        card = Card(
            architecture=recipe.architecture,
            embedding_size=embedding_size,
            pruning=recipe.pruning,
            budgets=tuple(map(str, recipe.budgets)),
            llms=tuple(sorted({example.llm for example in examples})),
            validation=module.best,
            blames=blames,
            features=feature_means(examples),
            questions=tuple(sorted({question_digest(example.question) for example in examples})),
        )
        return Pruner(card, module.best_network)

    def _fit(
        self,
        module: ExplainerModule,
        data: LabelDataModule,
        logger: Logger | None,
        callbacks: Sequence[Callback],
    ) -> None:
        schedule, last = self._recipe.schedule, self._last
        if last:
            saving = ModelCheckpoint(last.parent, last.stem, enable_version_counter=False)
            callbacks = [*callbacks, saving]
        on_cuda = schedule.accelerator != "cpu" and torch.cuda.is_available()
        logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=PossibleUserWarning)
            warnings.filterwarnings("ignore", ".*(exists and is not empty|LeafSpec|dirpath has)")
            trainer = Trainer(
                accelerator="cuda" if on_cuda else "cpu",
                devices=1,
                max_epochs=schedule.epochs,
                logger=logger or False,
                callbacks=list(callbacks),
                # This environment means one process, even inside a cluster's job.
                plugins=[self._checkpoints, LightningEnvironment()],
                enable_checkpointing=last is not None,
                enable_model_summary=False,
                enable_progress_bar=False,
                num_sanity_val_steps=0,
            )
            try:
                trainer.fit(module, datamodule=data, ckpt_path=last if self._resumed else None)
            except SystemExit:
                # Lightning answers Ctrl-C and SIGTERM so, the latter with a status of success.
                raise KeyboardInterrupt from None


def _fingerprint(examples: Sequence[Example], recipe: Recipe) -> str:
    def scores(example: Example) -> list[object]:
        utilities, blame = example.utilities, example.responsibility
        return [*utilities.agents.values(), *utilities.edges.values(), *blame.items()]

    data = [[example.question, graph_id(example.team), scores(example)] for example in examples]
    schedule = {k: v for k, v in asdict(recipe.schedule).items() if k not in _MAY_CHANGE_ON_RESUME}
    for key in ("averaging", "min_steps"):
        if not schedule[key]:
            del schedule[key]  # stored checkpoints were made without these keys
    pruning = {k: v for k, v in asdict(recipe.pruning).items() if k != "cost_weight"}
    settings = [asdict(recipe.architecture), pruning, schedule, recipe.seed]
    return digest(data, settings, list(map(str, recipe.budgets)))
