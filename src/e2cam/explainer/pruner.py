"""A trained explainer: it scores and prunes teams, and is saved as safetensors plus JSON."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import mean

import torch
from pydantic import BaseModel
from torch import Tensor

from e2cam.encoder import load_encoder
from e2cam.errors import E2camError
from e2cam.explainer.calibration import Calibration
from e2cam.explainer.features import budget_features, team_batch
from e2cam.explainer.network import ExplainerNetwork
from e2cam.explainer.options import Architecture
from e2cam.graph.budget import BUDGET_GRID, AnyBudget, Budget, Cut
from e2cam.graph.pruning import PruningRule, Scores, prune
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id
from e2cam.hashing import question_digest
from e2cam.io.weights import load_weights, read_card, save_network

FORMAT = "e2cam-explainer/1"
CARD_FILE, WEIGHTS_FILE = "explainer.json", "explainer.safetensors"
_GRAPHS_PER_BATCH = 256
_log = logging.getLogger(__name__)


class Card(BaseModel):
    format: str = FORMAT
    architecture: Architecture
    embedding_size: int
    pruning: PruningRule
    budgets: tuple[str, ...]  # those that it was trained on
    llms: tuple[str, ...]  # whose labels it learned from
    validation: dict[str, float]
    blames: bool = False  # whether it predicts responsibility
    features: dict[str, dict[str, dict[str, float]]] = {}  # by graph, measure and feature
    weights_sha256: str = ""
    questions: tuple[str, ...]  # digests of those that it has seen


class Pruner:
    def __init__(self, card: Card, network: ExplainerNetwork, folder: Path | None = None) -> None:
        self.card = card
        self._network, self._folder = network.cpu().eval(), folder
        self._has_warned = False

    @cached_property
    def calibration(self) -> Calibration | None:
        """The one in its folder, unless that was made for other weights."""
        stored = Calibration.load(self._folder) if self._folder else None
        return stored if stored and stored.weights_sha256 == self.card.weights_sha256 else None

    def resolve(self, budget: AnyBudget) -> Cut:
        """What `auto` stands for. Any other budget stands for itself."""
        if not isinstance(budget, str):
            return budget
        if self.calibration is None:
            raise E2camError(
                "The budget `auto` needs a calibration, and this explainer has had none since it "
                f"was trained. Run `e2cam calibrate explainer={self._folder or 'DIR'}` with your "
                "model, team and tasks, or give a budget such as E25+N20."
            )
        return self.calibration.budget

    def score(
        self, teams: Sequence[Team], questions: Sequence[str], budget: AnyBudget
    ) -> list[Scores]:
        """For each team and its question, the probability of keeping each agent and edge.

        Every threshold cuts the same scores: those at the mean of the training budgets.
        """
        cut = self.resolve(budget)
        shares = cut if isinstance(cut, Budget) else self._mean_budget
        return [
            Scores(
                dict(zip(t.agent_ids, found["node"], strict=True)),
                dict(zip(t.edges, found["edge"], strict=True)),
            )
            for t, found in zip(teams, self._predict(teams, questions, shares), strict=True)
        ]

    def responsibility(self, graph: Team, questions: Sequence[str]) -> list[dict[str, float]]:
        """For each question, the predicted responsibility of each node of a pipeline's graph."""
        predicted = self._predict([graph] * len(questions), questions, BUDGET_GRID[0])
        return [dict(zip(graph.agent_ids, p["responsibility"], strict=True)) for p in predicted]

    def prune(
        self, teams: Sequence[Team], questions: Sequence[str], budget: AnyBudget
    ) -> list[Team]:
        cut = self.resolve(budget)
        if cut is not budget:
            self._warn_of_other_teams(teams)
        scores = self.score(teams, questions, cut)
        return [
            prune(team, score, cut, self.card.pruning, salt=question)
            for team, question, score in zip(teams, questions, scores, strict=True)
        ]

    @cached_property
    def _mean_budget(self) -> Budget:
        budgets = [Budget.parse(text) for text in self.card.budgets]
        return Budget(mean(b.edges for b in budgets), mean(b.agents for b in budgets))

    def _warn_of_other_teams(self, teams: Sequence[Team]) -> None:
        own = self.calibration and self.calibration.scope.graph_id
        if own and not self._has_warned and any(graph_id(team) != own for team in teams):
            self._has_warned = True
            _log.warning("The budget was calibrated on another team, so its promise may not hold.")

    def _predict(
        self, teams: Sequence[Team], questions: Sequence[str], budget: Budget
    ) -> Iterator[dict[str, list[float]]]:
        encoder = load_encoder(self.card.architecture.encoder)
        for start in range(0, len(teams), _GRAPHS_PER_BATCH):
            part = slice(start, start + _GRAPHS_PER_BATCH)
            graphs = team_batch(teams[part], questions[part], encoder)
            with torch.inference_mode():
                logits = self._network(graphs, budget_features([budget]))
            heads = {head: iter(_probabilities(values)) for head, values in logits.items()}
            for team in teams[part]:
                yield {
                    head: list(islice(values, len(team.edges if head == "edge" else team.agents)))
                    for head, values in heads.items()
                }

    def count_seen(self, questions: Sequence[str]) -> int:
        seen = set(self.card.questions)
        return sum(question_digest(question) in seen for question in questions)

    def save(self, folder: Path) -> None:
        save_network(self._network, folder / WEIGHTS_FILE, self.card, folder / CARD_FILE)

    @classmethod
    def load(cls, folder: Path) -> "Pruner":
        card = _read_card(folder / CARD_FILE)
        damaged = E2camError(
            f"{folder / WEIGHTS_FILE} does not match {CARD_FILE}. Copy both again, or repeat the "
            "training command, which restores them from its checkpoint."
        )
        network = ExplainerNetwork(card.architecture, card.embedding_size, card.blames)
        load_weights(network, folder / WEIGHTS_FILE, card.weights_sha256, damaged)
        return cls(card, network, folder)


def _read_card(path: Path) -> Card:
    if not path.is_file():
        raise E2camError(
            f"There is no {path.name} in {path.parent}. Give explainer= the output folder of "
            "`e2cam train`."
        )
    return read_card(path, Card, FORMAT, "Repeat the training command.")


def _probabilities(logits: Tensor) -> list[float]:
    # Rounded, so that interchangeable items tie and float error does not choose between them.
    return logits.flatten().double().round(decimals=4).sigmoid().tolist()
