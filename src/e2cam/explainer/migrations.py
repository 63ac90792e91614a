"""Older explainers, and the checkpoints that trained version 1, in today's shape."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from e2cam.explainer.card import FORMAT
from e2cam.explainer.examples import Example
from e2cam.explainer.features import NODE_FEATURES
from e2cam.explainer.options import TrainingOptions
from e2cam.explainer.scope import unrecorded_traits
from e2cam.graph.team_file import graph_id
from e2cam.hashing import digest

_OLD_FORMAT, _OLD_NODE_FEATURES = "e2cam-explainer/1", 8
_SECOND_FORMAT = "e2cam-explainer/2"


def upgraded_card(card: Any) -> Any:
    """Version 2 knows the teams behind its savings only by their roles and edges."""
    card = _second_version(card)
    if not isinstance(card, dict) or card.get("format") != _SECOND_FORMAT:
        return card
    if adaptive := card.get("adaptive"):
        edges = (card.get("role_averages") or {}).get("edges", ())
        team = unrecorded_traits(roles=adaptive["tokens"], edges=edges)
        adaptive["gauges"] = [
            {"team": team, "max_steps": int(steps) or None, "savings": savings}
            for steps, savings in adaptive["savings"].items()
        ]
    return card | {"format": FORMAT}


def _second_version(card: Any) -> Any:
    if not isinstance(card, dict) or card.get("format") != _OLD_FORMAT:
        return card
    old = card["architecture"]
    sizes = {key: old[key] for key in ("width", "layers", "dropout")}
    return card | {
        "format": _SECOND_FORMAT,
        "model": {"_target_": "e2cam.explainer.models.gated.Gated", **sizes},
        "encoder": {"_target_": "e2cam.encoder.load_encoder", "name": old["encoder"]},
        "predicts_responsibility": card.get("blames", False),
    }


def upgraded_weights(weights: Mapping[str, Tensor], prefix: str = "") -> Mapping[str, Tensor]:
    """The features that were added since get a weight of 0, so every score stays as it was."""
    if "query.centre" not in weights:
        return weights
    old = dict(weights)
    centre = torch.cat([old.pop("query.centre"), old.pop("role.centre")])
    added = (0, NODE_FEATURES - _OLD_NODE_FEATURES)
    old["node.0.weight"] = torch.nn.functional.pad(old["node.0.weight"], added)
    renamed = {
        k.replace(".linear.", ".").replace("volume", "layer_scale"): v for k, v in old.items()
    }
    return {f"{prefix}centre": centre} | {
        f"{prefix}model.{name}": values for name, values in renamed.items()
    }


def old_fingerprint(examples: Sequence[Example], options: TrainingOptions) -> str:
    """What such a checkpoint holds if it was trained on these labels, at the old defaults."""
    data = [
        [
            e.question,
            graph_id(e.team),
            [*e.effects.agents.values(), *e.effects.edges.values(), *e.responsibility.items()],
        ]
        for e in examples
    ]
    model = {key: options.model.get(key) for key in ("width", "layers", "dropout")}
    model |= {"encoder": options.encoder.get("name"), "query_noise": 2.0}
    pruning = {key: value for key, value in asdict(options.pruning).items() if key != "cost_weight"}
    schedule = {"batch_size": 64, "learning_rate": 1e-3, "lambda_wd": 1e-4, "validation_share": 0.2}
    more = {"lambda_node": options.module.lambda_node, "edge_targets": options.data.edge_targets}
    settings = [model, pruning, schedule | more, options.seed]
    return digest(data, settings, list(map(str, options.budgets)))
