"""A trained explainer: it scores and prunes teams, and is saved as safetensors plus JSON."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from statistics import mean
from typing import cast

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from e2cam.errors import E2camError
from e2cam.explainer.calibration import Calibration
from e2cam.explainer.card import CARD_FILE, FORMAT, WEIGHTS_FILE, AdaptiveCard, Card
from e2cam.explainer.features import budget_features, collated, tensors_of
from e2cam.explainer.gauge import Gauge, LiveGauge, OutOfReachError
from e2cam.explainer.network import Network
from e2cam.explainer.options import ONLY_NEEDED
from e2cam.explainer.policy import Chances, Policy
from e2cam.explainer.scope import NO_PRICES, Rates, Use, differences, traits_of
from e2cam.explainer.state import State, part_rows
from e2cam.graph.budget import AUTO, Adaptive, AnyBudget, Budget, Cut, bounded
from e2cam.graph.pruning import Scores, prune
from e2cam.graph.team import Team
from e2cam.graph.team_file import team_from_dict
from e2cam.hashing import digest, question_digest
from e2cam.io.files import read_card
from e2cam.io.weights import load_weights, save_network
from e2cam.plugins import refuse_foreign_code, shared
from e2cam.runtime.runner import Prices

_GRAPHS_PER_BATCH = 256
_POLICIES = 2048
_WITHIN = 5  # points of saving
_NET = 0.25  # of what a later answer mends, since it also overturns some that were right


class TrainedExplainer:
    def __init__(self, card: Card, network: nn.Module, folder: Path | None = None) -> None:
        self.card, self.network, self.folder = card, network.cpu().eval(), folder
        # Evaluations ask again for each budget and repeat.
        self.policy = lru_cache(maxsize=_POLICIES)(self._policy)

    @cached_property
    def calibration(self) -> Calibration | None:
        """The one in its folder, unless that was made for other weights."""
        stored = Calibration.load(self.folder) if self.folder else None
        return stored if stored and stored.weights_sha256 == self.card.weights_sha256 else None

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

        Every threshold cuts the same scores: those at the mean of the training budgets. They also
        serve where a budget keeps every edge, or every agent, so that these can be told apart.
        """
        cut = self.checked(budget, Use(teams)) if budget == AUTO else budget
        shares = cut if isinstance(cut, Budget) else self.mean_budget
        found, rule = self._predict(teams, questions, [shares, self.mean_budget]), self.card.pruning
        return [
            Scores.of(
                team,
                own["node"][rule.agents_kept(team, shares) == len(team.agents)],
                own["edge"][rule.edges_kept(team, shares) == len(team.edges)],
            )
            for team, own in zip(teams, found, strict=True)
        ]

    def responsibility(self, graph: Team, questions: Sequence[str]) -> list[dict[str, float]]:
        """For each question, the predicted responsibility of each node of a pipeline's graph."""
        predicted = self._predict([graph] * len(questions), questions, [self.mean_budget])
        return [dict(zip(graph.agent_ids, p["responsibility"][0], strict=True)) for p in predicted]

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

    @property
    def program(self) -> Team:
        if self.card.program is None:
            raise E2camError(
                "This explainer knows no program. Train one on the labels of `e2cam label "
                "topology=program`."
            )
        return team_from_dict(self.card.program)

    @cached_property
    def live_gauges(self) -> list[LiveGauge]:
        return LiveGauge.load_all(self.folder, self.card.weights_sha256) if self.folder else []

    def gauge(self, budget: Adaptive, team: Team, prices: Prices = NO_PRICES) -> Gauge | None:
        """The most particular one that fits, and of those a live one."""
        steps = budget.max_steps, budget.max_steps if (budget.max_steps or 0) < team.calls else None
        traits, known = traits_of(team, prices), (*self.live_gauges, *self.adaptive.gauges)
        fit = [g for g in known if g.max_steps in steps and not differences(g.team, traits)]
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

    def chances(self, state: State) -> Chances:
        """A call not made, or a message, helps only as far as the answers so far are in doubt."""
        with torch.inference_mode():
            logits = self.network(self.graphs([state]), budget_features([ONLY_NEEDED]))
        nodes, edges = (logits[part].flatten().sigmoid().tolist() for part in ("node", "edge"))
        turns, said = dict(zip(state.turns, nodes, strict=True)), state.said
        trust = [turns[turn] for turn in said if said[turn].answer is not None]
        doubt = _NET * (1 - max(trust)) if trust else 1
        return (
            {turn: chance if turn in said else doubt * chance for turn, chance in turns.items()},
            {read: doubt * chance for read, chance in zip(state.reads, edges, strict=True)},
        )

    def _policy(self, team: Team, question: str, rates: Rates | None = None) -> Policy:
        return Policy(self.chances, State.start(question, team), self.adaptive.tokens, rates)

    def graphs(self, states: Sequence[State]) -> Batch:
        card, roles = self.card, {role: index for index, role in enumerate(self.card.roles)}
        features = shared(card.features) if card.features else None
        graphs = collated(tensors_of(states, features, shared(card.encoder), roles))
        for role in (graphs.node_role, graphs.edge_role):
            role.clamp_(max=len(card.roles))
        return graphs

    def team_graph(self, team: Team, question: str) -> dict[str, Tensor]:
        """The network's inputs, with a row for each of the team's own agents and edges."""
        graph, rows = self.graphs([State.start(question, team)]), part_rows(team)
        ends = [[team.agent_ids.index(end) for end in (e.source, e.target)] for e in team.edges]
        return {
            "x": graph.x[rows["node"]],
            "edge_index": torch.tensor(ends, dtype=torch.long).view(-1, 2).T,
            "edge_attr": graph.edge_attr[rows["edge"]],
        }

    @cached_property
    def mean_budget(self) -> Budget:
        budgets = [Budget.parse(text) for text in self.card.budgets]
        return Budget(mean(b.edges for b in budgets), mean(b.agents for b in budgets))

    def _predict(
        self, teams: Sequence[Team], questions: Sequence[str], budgets: Sequence[Budget]
    ) -> Iterator[dict[str, list[list[float]]]]:
        """For each team: by head and budget, the probability of each agent or edge."""
        for start in range(0, len(teams), _GRAPHS_PER_BATCH):
            part = slice(start, start + _GRAPHS_PER_BATCH)
            states = list(map(State.start, questions[part], teams[part]))
            with torch.inference_mode():
                logits = self.network(self.graphs(states), budget_features(budgets))
            first = {"node": 0, "edge": 0}
            heads = {head: probabilities(values).numpy() for head, values in logits.items()}
            for state in states:
                own = part_rows(state.run.team)
                rows = {kind: [first[kind] + row for row in own[kind]] for kind in own}
                yield {h: of[rows.get(h, rows["node"])].T.tolist() for h, of in heads.items()}
                first["node"] += len(state.turns)
                first["edge"] += len(state.reads)

    def count_seen(self, questions: Sequence[str]) -> int:
        seen = set(self.card.questions)
        return sum(question_digest(question) in seen for question in questions)

    def save(self, folder: Path) -> None:
        save_network(self.network, folder / WEIGHTS_FILE, self.card, folder / CARD_FILE)

    @classmethod
    def load(cls, folder: Path, trust_code: bool = False) -> "TrainedExplainer":
        if not (folder / CARD_FILE).is_file():
            raise E2camError(
                f"There is no {CARD_FILE} in {folder}. Give explainer= the output folder of "
                "`e2cam train`."
            )
        from e2cam.explainer import legacy  # which builds on this class

        fix, stored = "Repeat the training command.", folder / CARD_FILE
        card = (old := legacy.read_old_card(stored, fix)) or read_card(stored, Card, FORMAT, fix)
        if not trust_code:
            refuse_foreign_code(
                card.model_dump(include={"model", "encoder", "features", "adaptive"}), folder
            )
        damaged = E2camError(
            f"{folder / WEIGHTS_FILE} does not match {CARD_FILE}, or its model's code has changed. "
            "Copy both again, or repeat the training command, which restores them."
        )
        loaded = legacy.OldExplainer(old, folder) if old else cls(card, Network(card), folder)
        upgrade = legacy.upgraded_weights
        load_weights(loaded.network, folder / WEIGHTS_FILE, card.weights_sha256, damaged, upgrade)
        return loaded


def probabilities(logits: Tensor) -> Tensor:
    # Rounded, so that interchangeable items tie and float error does not choose between them.
    return logits.detach().double().round(decimals=4).sigmoid()
