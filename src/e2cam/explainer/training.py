"""From labels to a trained explainer: a data module, a module and a trainer."""

import logging
from collections.abc import Sequence
from pathlib import Path

import torch
from lightning import Callback
from lightning.pytorch.loggers import Logger

from e2cam.explainer.card import Card
from e2cam.explainer.data import LabelData
from e2cam.explainer.gauge import FEWEST_TASKS
from e2cam.explainer.hindsight import Hindsight
from e2cam.explainer.module import ExplainerModule
from e2cam.explainer.network import Network
from e2cam.explainer.options import TrainingOptions
from e2cam.explainer.thresholds import gauged
from e2cam.explainer.trained import TrainedExplainer
from e2cam.explainer.trainer import Curves, fit, refuse_devices
from e2cam.hashing import derive_seed
from e2cam.plugins import refuse_unknown_keys, takes, target_of

_log = logging.getLogger(__name__)


def train(
    data: LabelData,
    folder: Path,
    loggers: Sequence[Logger] = (),
    callbacks: Sequence[Callback] = (),
) -> tuple[TrainedExplainer, Curves]:
    """With the network of the best validation epoch. It resumes from `folder`'s checkpoints."""
    options, card, tensors = data.options, _card(data), data.dataset.tensors
    worths = tensors.keys() & {"node_effect", "edge_effect", "node_responsibility"}
    if not any(tensors[name].nan_to_num().any() for name in worths):
        _log.warning("No removal changed anything, so these labels can teach the explainer little.")
    torch.manual_seed(derive_seed("weights", options.seed))
    network = Network(card)
    network.fit_inputs(data.dataset.select(data.graphs(held_out=False)), options.module.prior)
    module = ExplainerModule(network, options)
    card.validation, curves = fit(module, data, folder, loggers, callbacks)
    explainer = TrainedExplainer(card, network)
    if options.adaptive:
        # Thresholds from a handful of tasks miss their budgets by far more than those from all.
        tasks = {card.questions[index] for index in data.held_out}
        chosen = data.held_out if len(tasks) >= FEWEST_TASKS else range(len(data.labels))
        card.adaptive = gauged(explainer.chances, [Hindsight(data.labels[i]) for i in chosen])
    return explainer, curves


def refuse_bad_settings(options: TrainingOptions) -> None:
    """At once, since reading and embedding the labels can take minutes."""
    refuse_devices(options.trainer)
    card = Card(model=options.model, encoder=options.encoder, embedding_size=1, budgets=())
    ExplainerModule(Network(card), options)
    others = options.features, options.target, options.optimizer, options.trainer
    for spec in filter(None, (*others, *options.callbacks.values())):
        refuse_unknown_keys(spec)


def _card(data: LabelData) -> Card:
    options, tensors = data.options, data.dataset.tensors
    can_blame = takes(target_of(options.model), "responsibility")
    return Card(
        **dict(data.dataset.learned),
        **options.model_dump(include={"model", "encoder", "features", "target", "pruning"}),
        embedding_size=tensors["texts"].size(1),
        widths=(tensors["node_features"].size(1), tensors["edge_attr"].size(1)),
        budgets=tuple(map(str, options.budgets)),
        predicts_responsibility=can_blame and "node_responsibility" in tensors,
        code=data.code,
    )
