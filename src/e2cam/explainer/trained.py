"""A trained explainer: it scores and prunes teams, and is saved as safetensors plus JSON."""

import logging
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import islice
from pathlib import Path
from statistics import mean
from typing import cast

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from e2cam.errors import E2camError
from e2cam.explainer.adaptive.gauge import Gauge, LiveGauge, OutOfReachError
from e2cam.explainer.adaptive.policy import Policy
from e2cam.explainer.adaptive.state import MORE_FEATURES, RunGraph
from e2cam.explainer.calibration import Calibration
from e2cam.explainer.card import CARD_FILE, FORMAT, WEIGHTS_FILE, AdaptiveCard, Card
from e2cam.explainer.features import budget_features, collated, team_tensors
from e2cam.explainer.migrations import upgraded_card, upgraded_weights
from e2cam.explainer.network import Network
from e2cam.explainer.scope import NO_PRICES, Rates, Use, differences, traits_of
from e2cam.graph.budget import AUTO, BUDGET_GRID, Adaptive, AnyBudget, Budget, Cut, bounded
from e2cam.graph.pruning import Scores, prune
from e2cam.graph.team import Team
from e2cam.graph.team_file import team_from_dict
from e2cam.hashing import digest, question_digest
from e2cam.io.weights import load_weights, read_card, save_network
from e2cam.plugins import refuse_foreign_code, shared
from e2cam.runtime.runner import Prices
from e2cam.tasks.task import Kind, Task, task_from_statement

_GRAPHS_PER_BATCH = 256
_POLICIES = 2048
_WITHIN = 5  # points of saving
_TIE_BREAK = 1e-7  # the network's share of a score, where the explainer falls back
_log = logging.getLogger(__name__)


class TrainedExplainer:
    def __init__(
        self,
        card: Card,
        network: Network,
        adaptive: Network | None = None,
        folder: Path | None = None,
    ) -> None:
        self.card, self.network, self.folder = card, network, folder
        self._networks = nn.ModuleDict(
            {"static": network} | ({"adaptive": adaptive} if adaptive else {})
        )
        self._networks.cpu().eval()
        # Evaluations ask again for each budget and repeat.
        self.policy = lru_cache(maxsize=_POLICIES)(self._policy)
        self._warned: set[str] = set()

    @cached_property
    def calibration(self) -> Calibration | None:
        """The one in its folder, unless that was made for other weights."""
        stored = Calibration.load(self.folder) if self.folder else None
        return stored if stored and stored.weights_sha256 == self.card.weights_sha256 else None

    @property
    def program(self) -> Team:
        if self.card.program is None:
            raise E2camError(
                "This explainer knows no program. Train one on the labels of `e2cam label "
                "topology=program`."
            )
        return team_from_dict(self.card.program)

    def resolve(self, budget: AnyBudget) -> Cut:
        """What `auto` stands for. Any other budget stands for itself."""
        if not isinstance(budget, str):
            return budget
        if self.calibration is None:
            raise E2camError(
                "The budget `auto` needs a calibration, and this explainer has had none since it "
                f"was trained. Run `e2cam calibrate explainer={self.folder or 'DIR'}` with your "
                "model, team and tasks, or give a budget such as E25+N20."
            )
        return self.calibration.budget

    def checked(self, budget: AnyBudget, use: Use) -> Cut:
        """As `resolve`, but a budget that would not keep its word in this use is refused."""
        cut = self.resolve(budget)
        if self.calibration and budget == AUTO:
            self.calibration.check(use, self.set_anew(cut, use))
        cut = cast(Cut, bounded(cut, use.max_steps))
        if isinstance(cut, Adaptive):
            for team in {team.without_documents() for team in use.teams}:
                self.threshold(cut, team, use.prices)
        return cut

    def score(
        self, teams: Sequence[Team], questions: Sequence[str], budget: AnyBudget
    ) -> list[Scores]:
        """For each team and its question, the probability of keeping each agent and edge.

        Every threshold cuts the same scores: those at the mean of the training budgets.
        """
        cut = self.checked(budget, Use(teams)) if budget == AUTO else budget
        shares = cut if isinstance(cut, Budget) else self.mean_budget
        usual, averages = dict[Team, Scores](), self.card.role_averages
        if self.card.falls_back and averages:
            usual = {team: averages.scores(team) for team in set(teams) if averages.knows(team)}
        if all(team in usual for team in teams) and not any(map(_has_ties, usual.values())):
            return [usual[team] for team in teams]
        found = self._predict(teams, questions, shares)
        return [_scores(t, own, usual.get(t)) for t, own in zip(teams, found, strict=True)]

    def without_fallback(self) -> "TrainedExplainer":
        """For rows that name the network, beside those of role averages."""
        own = copy(self)
        own.card = self.card.model_copy(update={"falls_back": False})
        return own

    def responsibility(self, graph: Team, questions: Sequence[str]) -> list[dict[str, float]]:
        """For each question, the predicted responsibility of each node of a pipeline's graph."""
        predicted = self._predict([graph] * len(questions), questions, BUDGET_GRID[0])
        return [dict(zip(graph.agent_ids, p["responsibility"], strict=True)) for p in predicted]

    def prune(
        self, teams: Sequence[Team], questions: Sequence[str], budget: AnyBudget
    ) -> list[Team]:
        cut = self.checked(budget, Use(teams)) if isinstance(budget, str) else budget
        scores = self.score(teams, questions, cut)
        return [
            prune(team, score, cut, self.card.pruning, salt=question)
            for team, question, score in zip(teams, questions, scores, strict=True)
        ]

    @property
    def adaptive(self) -> AdaptiveCard:
        if self.card.adaptive is None:
            raise E2camError(
                "A budget such as A50 needs an adaptive explainer. Train one with model=adaptive."
            )
        return self.card.adaptive

    @cached_property
    def live_gauges(self) -> list[LiveGauge]:
        return LiveGauge.load_all(self.folder, self.card.weights_sha256) if self.folder else []

    def gauge(self, budget: Adaptive, team: Team, prices: Prices = NO_PRICES) -> Gauge | None:
        """The most particular one that fits, and of those a live one."""
        steps = budget.max_steps if (budget.max_steps or 0) < team.calls else None
        traits, known = traits_of(team, prices), (*self.live_gauges, *self.adaptive.gauges)
        fit = [g for g in known if not differences(g.team, traits)]
        fit = [g for g in fit if g.max_steps in (budget.max_steps, steps)]
        return max(fit, key=lambda gauge: len(gauge.team), default=None)

    def set_anew(self, budget: Cut, use: Use) -> list[str]:
        """Digests of the gauges that this use reads in place of training's."""
        teams = {team.without_documents() for team in use.teams}
        found = (self.gauge(budget, t, use.prices) for t in teams if isinstance(budget, Adaptive))
        return sorted({digest(g.savings)[:12] for g in found if isinstance(g, LiveGauge)})

    def threshold(self, budget: Adaptive, team: Team, prices: Prices = NO_PRICES) -> float:
        """That which saved so much on such a team, at these prices."""
        if (gauge := self.gauge(budget, team, prices)) is None:
            traits, known = traits_of(team, prices), (*self.live_gauges, *self.adaptive.gauges)
            vars(self).pop("live_gauges", None)  # so that the next try finds what the command saves
            unlike = min((differences(g.team, traits) for g in known), key=len, default=[])
            raise E2camError(
                f"What {budget} saves was never measured with this team's "
                f"{', '.join(unlike) or 'max_steps'}. To set its threshold, run `e2cam calibrate "
                f"explainer={self.folder or 'DIR'} max_drop=null budgets={budget}` with your "
                "model, team, prices and tasks, or e2cam.calibrate with max_drop=None."
            )
        if budget.share > (most := max(gauge.savings)) + _WITHIN:
            raise OutOfReachError(
                f"This explainer saves at most {most:.0f}% on this team, which is under {budget}. "
                "Give a lower budget."
            )
        return gauge.threshold(float(budget.share), self.adaptive.thresholds)

    def task_of(self, question: str | Task) -> Task:
        """One that asks for the kind of answer that training did, unless it names its own."""
        text = question.strip() if isinstance(question, str) else question.statement
        kinds = self.card.kinds
        if isinstance(question, Task) and (
            question.kind != "text" or question.answer or "text" in kinds
        ):
            return question
        if not kinds:
            self._warn(
                "This explainer's labels are too old to say which kind of answer they asked for, "
                "so it asks for a short text. Label and train again, or give a task."
            )
        fit: list[Kind] = [kind for kind in kinds if kind != "choice"]
        if "choice" in kinds and "\n(A) " in text:
            fit = ["choice"]
        elif not fit or "text" in fit:
            fit = ["text"]
        if len(fit) > 1:
            raise E2camError(
                f"This explainer was trained on tasks of the kinds {' and '.join(fit)}, and the "
                "question does not say how to answer. Give a task from e2cam.read_tasks or "
                "e2cam.make_task."
            )
        own_id = question_digest(text) if isinstance(question, str) else question.id
        return replace(task_from_statement(fit[0], text), id=own_id)

    def _policy(self, team: Team, question: str, rates: Rates | None = None) -> Policy:
        card = self.adaptive
        graph = RunGraph(team, question, shared(self.card.encoder), card.habits, card.forms)
        network = cast(Network, self._networks["adaptive"])
        return Policy(network, graph, card.tokens, card.openers, card.senders_first, rates)

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            _log.warning("%s", message)

    def graphs(self, teams: Sequence[Team], questions: Sequence[str]) -> Batch:
        return collated(team_tensors(teams, questions, shared(self.card.encoder)))

    @cached_property
    def mean_budget(self) -> Budget:
        budgets = [Budget.parse(text) for text in self.card.budgets]
        return Budget(mean(b.edges for b in budgets), mean(b.agents for b in budgets))

    def _predict(
        self, teams: Sequence[Team], questions: Sequence[str], budget: Budget
    ) -> Iterator[dict[str, list[float]]]:
        for start in range(0, len(teams), _GRAPHS_PER_BATCH):
            part = slice(start, start + _GRAPHS_PER_BATCH)
            graphs = self.graphs(teams[part], questions[part])
            with torch.inference_mode():
                logits = self.network(graphs, budget_features([budget]))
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
        save_network(self._networks, folder / WEIGHTS_FILE, self.card, folder / CARD_FILE)

    @classmethod
    def load(cls, folder: Path, trust_code: bool = False) -> "TrainedExplainer":
        if not (folder / CARD_FILE).is_file():
            raise E2camError(
                f"There is no {CARD_FILE} in {folder}. Give explainer= the output folder of "
                "`e2cam train`."
            )
        fix = "Repeat the training command."
        card = read_card(folder / CARD_FILE, Card, FORMAT, fix, upgraded_card)
        if not trust_code:
            refuse_foreign_code(
                [card.model, card.encoder, card.adaptive and card.adaptive.model], folder
            )
        damaged = E2camError(
            f"{folder / WEIGHTS_FILE} does not match {CARD_FILE}, or its model's code has changed. "
            "Copy both again, or repeat the training command, which restores them."
        )
        network = Network(card.model, card.embedding_size, card.predicts_responsibility)
        adaptive = (
            None
            if card.adaptive is None
            else Network(card.adaptive.model, card.embedding_size, False, MORE_FEATURES)
        )
        loaded = cls(card, network, adaptive, folder)
        load_weights(
            loaded._networks,
            folder / WEIGHTS_FILE,
            card.weights_sha256,
            damaged,
            partial(upgraded_weights, prefix="static."),
        )
        return loaded


def _scores(team: Team, found: dict[str, list[float]], usual: Scores | None) -> Scores:
    """Where there are `usual` scores, the network only breaks their ties."""
    agents = dict(zip(team.agent_ids, found["node"], strict=True))
    edges = dict(zip(team.edges, found["edge"], strict=True))
    if usual is None:
        return Scores(agents, edges)
    return Scores(
        {a: (1 - _TIE_BREAK) * usual.agents[a] + _TIE_BREAK * s for a, s in agents.items()},
        {e: (1 - _TIE_BREAK) * usual.edges[e] + _TIE_BREAK * s for e, s in edges.items()},
    )


def _has_ties(scores: Scores) -> bool:
    return any(len(set(of.values())) < len(of) for of in (scores.agents, scores.edges))


def _probabilities(logits: Tensor) -> list[float]:
    # Rounded, so that interchangeable items tie and float error does not choose between them.
    return logits.flatten().double().round(decimals=4).sigmoid().tolist()
