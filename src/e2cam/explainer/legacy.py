"""Reads the explainers of versions 1 and 2, so that they decide as they did. Nothing trains them.

They had a network over the team, which could fall back to role averages, and a second one over a
run. Every number here is one that their weights depend on.
"""

import json
import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import permutations
from pathlib import Path
from statistics import fmean
from typing import Any

import networkx as nx
import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from e2cam.explainer.card import FORMAT, AdaptiveCard, Card
from e2cam.explainer.features import budget_features, texts_of
from e2cam.explainer.models.base import MessagePassingModel
from e2cam.explainer.policy import Chances, Policy, Said
from e2cam.explainer.role_averages import role_of
from e2cam.explainer.scope import Rates, unrecorded_traits
from e2cam.explainer.state import Read, State
from e2cam.explainer.trained import TrainedExplainer, probabilities
from e2cam.graph.budget import AnyBudget, Budget
from e2cam.graph.pruning import Scores
from e2cam.graph.team import VOTE, Agent, Team
from e2cam.hashing import digest
from e2cam.io.files import check_format, read_card, read_text
from e2cam.plugins import Spec, build, shared, takes, target_of
from e2cam.runtime.run import DECIDER, Turn

_FIRST, _SECOND = "e2cam-explainer/1", "e2cam-explainer/2"
_TEAM_FEATURES, _RUN_FEATURES = 11, 22
_log = logging.getLogger(__name__)


class OldAdaptiveCard(AdaptiveCard):
    model: Spec
    habits: Mapping[str, tuple[float, float]] = {}  # by role, where it reads no text: skill, length
    openers: Mapping[str, float] = {}  # by role: how good it is as the first to speak
    forms: Mapping[str, float] = {}  # of answers: their lead in being right
    senders_first: bool = False


class OldCard(Card):
    falls_back: bool = False
    adaptive: OldAdaptiveCard | None = None


def read_old_card(path: Path, fix: str) -> OldCard | None:
    """None for any other version."""
    with suppress(ValueError, AttributeError):
        if json.loads(read_text(path)).get("format") in (_FIRST, _SECOND):
            return read_card(path, OldCard, FORMAT, fix, _upgraded)
    return None


def read_old_checkpoint(path: Path) -> dict[str, Any] | None:
    """Version 1 is torch's zip file. `weights_only` builds tensors and primitives, and no more."""
    with path.open("rb") as file:
        if file.read(4) != b"PK\x03\x04":
            return None
    checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    check_format(checkpoint.get("format"), "e2cam-checkpoint/1", path)
    return dict(checkpoint)


def _upgraded(card: dict[str, Any]) -> dict[str, Any]:
    if card["format"] == _FIRST:
        old = card["architecture"]
        sizes = {key: old[key] for key in ("width", "layers", "dropout")}
        card["model"] = {"_target_": "e2cam.explainer.models.gated.Gated", **sizes}
        card["encoder"] = {"_target_": "e2cam.encoder.load_encoder", "name": old["encoder"]}
        card["predicts_responsibility"] = card.get("blames", False)
    if adaptive := card.get("adaptive"):  # its savings know their teams only by roles and edges
        edges = (card.get("role_averages") or {}).get("edges", ())
        team = unrecorded_traits(roles=adaptive["tokens"], edges=edges)
        adaptive["gauges"] = [
            {"team": team, "max_steps": int(steps) or None, "savings": savings}
            for steps, savings in adaptive["savings"].items()
        ]
    return card | {"format": FORMAT, "features": None, "feature_means": card.get("features", {})}


def upgraded_weights(weights: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
    """Version 1 lacked three features. They get a weight of 0, so every score stays as it was."""
    if "query.centre" not in weights:
        return weights
    old = dict(weights)
    centre = torch.cat([old.pop("query.centre"), old.pop("role.centre")])
    old["node.0.weight"] = nn.functional.pad(old["node.0.weight"], (0, 3))
    names = {k: k.replace(".linear.", ".").replace("volume", "layer_scale") for k in old}
    return {"static.centre": centre} | {f"static.model.{names[k]}": v for k, v in old.items()}


class OldExplainer(TrainedExplainer):
    card: OldCard
    network: nn.ModuleDict

    def __init__(self, card: OldCard, folder: Path) -> None:
        size, blames = card.embedding_size, card.predicts_responsibility
        networks = {"static": _OldNetwork(card.model, size, _TEAM_FEATURES, 1, blames)}
        if card.adaptive:
            width = _TEAM_FEATURES + _RUN_FEATURES
            networks["adaptive"] = _OldNetwork(card.adaptive.model, size, width, 3, False)
        super().__init__(card, nn.ModuleDict(networks), folder)
        if card.falls_back:
            _log.warning(
                "%s is an older explainer that prunes by role averages, and not by its network. "
                "Train it again to get today's.",
                folder,
            )

    def score(
        self, teams: Sequence[Team], questions: Sequence[str], budget: AnyBudget
    ) -> list[Scores]:
        """Where it falls back, the network only breaks the averages' ties."""
        found, averages = super().score(teams, questions, budget), self.card.role_averages
        for index, (team, own) in enumerate(zip(teams, found, strict=True)):
            roles = set(map(role_of, team.agents))
            if self.card.falls_back and averages and roles <= averages.agents.keys():
                found[index] = _untied(averages.scores(team), own)
        return found

    def _predict(
        self, teams: Sequence[Team], questions: Sequence[str], budgets: Sequence[Budget]
    ) -> Iterator[dict[str, list[list[float]]]]:
        for team, question in zip(teams, questions, strict=True):
            graph = _team_graph(team, question, self.card.encoder)
            logits = self.network["static"](graph, budget_features(budgets))
            yield {head: probabilities(values).T.tolist() for head, values in logits.items()}

    def team_graph(self, team: Team, question: str) -> dict[str, Tensor]:
        graph = _team_graph(team, question, self.card.encoder)
        return {key: graph[key] for key in ("x", "edge_index", "edge_attr")}

    def _policy(self, team: Team, question: str, rates: Rates | None = None) -> Policy:
        tokens, start = self.adaptive.tokens, State.start(question, team)
        assert self.card.adaptive
        predict = partial(self._run_chances, self.card.adaptive)
        return _OldPolicy(predict, start, tokens, rates)

    def _run_chances(self, card: OldAdaptiveCard, state: State) -> Chances:
        roles = dict(zip(state.turns, map(role_of, state.agents), strict=True))
        if not state.said and card.openers.keys() >= set(roles.values()):
            first = {turn: 0 if turn[1] else card.openers[role] for turn, role in roles.items()}
            return first, dict.fromkeys(state.reads, 0)
        graph, messages = _run_graph(state, card, self.card.encoder)
        logits = self.network["adaptive"](graph, torch.full((1, 2), 0.5))
        nodes, edges = (logits[part].flatten().sigmoid().tolist() for part in ("node", "edge"))
        needs = dict(zip(messages, edges, strict=False))
        if not card.senders_first:  # so no turn waits for a message
            needs |= {read: 0 for read in needs if read[0] not in state.said}
        return dict(zip(state.turns, nodes, strict=True)), needs


def _untied(usual: Scores, own: Scores) -> Scores:
    if all(len(set(of.values())) == len(of) for of in (usual.agents, usual.edges)):
        return usual
    return Scores(
        {a: (1 - 1e-7) * usual.agents[a] + 1e-7 * s for a, s in own.agents.items()},
        {e: (1 - 1e-7) * usual.edges[e] + 1e-7 * s for e, s in own.edges.items()},
    )


class _OldNetwork(nn.Module):
    centre: Tensor

    def __init__(self, spec: Spec, size: int, nodes: int, edges: int, blames: bool) -> None:
        super().__init__()
        offered = {"embedding_dim": size, "responsibility": blames}
        wanted = {key: value for key, value in offered.items() if takes(target_of(spec), key)}
        if getattr(target_of(spec), "__init__", None) is MessagePassingModel.__init__:
            spec = {"width": 128, "layers": 2} | spec  # the defaults that it was trained with
        self.model = build(spec, node_dim=2 * size + nodes, edge_dim=edges, **wanted)
        self.register_buffer("centre", torch.zeros(2 * size))

    @torch.inference_mode()
    def forward(self, graph: Batch, budgets: Tensor) -> dict[str, Tensor]:
        graph.x = graph.x.clone()
        graph.x[:, : len(self.centre)].sub_(self.centre).mul_(math.sqrt(len(self.centre) // 2))
        graph.node_prior = graph.edge_prior = torch.zeros(1, 1)
        return dict(self.model(graph, budgets))


class _OldPolicy(Policy):
    def _applied(self, threshold: float) -> float:
        return threshold * (0.85 + 0.3 * self._draw)

    def _costs(self, said: Said) -> dict[Turn, float]:
        usual, replies = self._usual, {turn: call.reply for turn, call in said.items()}
        alone = [
            r.prompt_tokens - usual[t][0] for t, r in replies.items() if not self.start.senders[t]
        ]
        written, more = sum(r.completion_tokens for r in replies.values()), fmean(alone or [0])
        longer = (written / sum(usual[turn][1] for turn in said)) ** 0.3 if written else 1
        return {
            turn: self.prices[turn[0]].of(max(0, read + more), longer * writes) / self._total
            for turn, (read, writes) in usual.items()
            if turn not in said
        }


def _team_graph(team: Team, question: str, encoder: Spec) -> Batch:
    """They knew nothing of documents."""
    size, ids = len(team.agents), team.agent_ids
    spatial, temporal = (nx.empty_graph(ids, nx.DiGraph) for _ in range(2))
    for edge in team.edges:
        (temporal if edge.temporal else spatial).add_edge(edge.source, edge.target)
    rows = []
    for agent in ids:
        counts = [of(agent) for g in (spatial, temporal) for of in (g.in_degree, g.out_degree)]
        counts += [len(of(spatial, agent)) for of in (nx.ancestors, nx.descendants)]
        flags = 1 / size, team.decider == VOTE, agent == team.output
        rows.append([*(count / max(1, size - 1) for count in counts), *flags])
    query = shared(encoder).embed([question])
    roles = shared(encoder).embed([texts_of(agent)[0] for agent in team.agents])
    near = 10 * roles @ query.T
    ends = [[ids.index(edge.source), ids.index(edge.target)] for edge in team.edges]
    texts = query.expand(size, -1), roles
    return Batch(
        x=torch.cat([*texts, torch.tensor(rows), near - near.mean(), near - near.max()], dim=1),
        edge_index=torch.tensor(ends, dtype=torch.long).view(-1, 2).T,
        edge_attr=torch.tensor([float(edge.temporal) for edge in team.edges]).view(-1, 1),
        batch=torch.zeros(size, dtype=torch.long),
        ptr=torch.tensor([0, size]),
    )


def _run_graph(state: State, card: OldAdaptiveCard, encoder: Spec) -> tuple[Batch, list[Read]]:
    """With its messages, which come first among its edges. The others join turns that answered."""
    turns, team, shown = state.turns, state.run.team, state.agents
    said = {turn: state.said[turn] for turn in turns if turn in state.said}
    if card.habits and not state.reads:
        shown = [Agent("any", "Solver", "Solves the task.")] * len(turns)
    agents = [replace(agent, id=str(row)) for row, agent in enumerate(shown)]
    unrolled = Team(agents, [(str(a), str(b)) for a, b in state.ends.tolist()])
    graph = _team_graph(unrolled, "" if card.habits else state.question, encoder)
    messages = [(turns[a], turns[b]) for a, b in graph.edge_index.T.tolist()]
    answers = {turn: call.answer for turn, call in said.items() if call.answer is not None}
    votes = Counter(answers.values())
    first, second, *_ = *sorted(votes.values(), reverse=True), 0, 0
    more = _against_habits(state, card) if card.habits else _embedded(state, encoder)
    rows = []
    for turn, senders in state.senders.items():
        row: list[float] = [len(said) / len(turns), min(first - second, 3), min(len(votes), 4) / 2]
        ready = sum(sender in said for sender in senders) / max(1, len(senders))
        row += turn[0] in (DECIDER, team.output), turn[1] / team.rounds, ready
        if call := said.get(turn):
            agreeing, logprob = votes[answers[turn]] if turn in answers else 0, call.reply.logprob
            row += 2, min(agreeing, 4), 2 * agreeing / max(1, len(answers)), agreeing == first > 0
            row += math.log1p(call.reply.completion_tokens) - 5, logprob is not None
            row.append(5 * (logprob or 0))
        row += [0.0] * (13 - len(row)) + more.get(turn, [])
        rows.append(row + [0.0] * (_RUN_FEATURES - len(row)))
    pairs = list(permutations(answers, 2))
    ends = [[turns.index(a), turns.index(b)] for a, b in [*messages, *pairs]]
    kinds = [[sender in said, 0, 0] for sender, _ in messages]
    kinds += [[0, answers[a] == answers[b], answers[a] != answers[b]] for a, b in pairs]
    graph.x = torch.cat([graph.x, torch.tensor(rows)], dim=1)
    graph.edge_index = torch.tensor(ends, dtype=torch.long).view(-1, 2).T
    graph.edge_attr = torch.tensor(kinds, dtype=torch.float).view(-1, 3)
    return graph, messages


def _against_habits(state: State, card: OldAdaptiveCard) -> dict[Turn, list[float]]:
    """Its role's skill, its reply's length for that role, the skill for and against, its form."""
    usual = tuple(map(fmean, zip(*card.habits.values(), strict=True)))
    roles = zip(state.turns, map(role_of, state.agents), strict=True)
    habits = {turn: card.habits.get(role, usual) for turn, role in roles}
    rows = {turn: [3 * (skill - usual[0])] for turn, (skill, _) in habits.items()}
    support = defaultdict[str | None, float](float)
    for turn, call in state.said.items():
        support[call.answer] += 0 if call.answer is None else rows[turn][0]
    for turn, call in state.said.items():
        rows[turn].append(math.log1p(call.reply.completion_tokens) - habits[turn][1])
        if (answer := call.answer) is not None:
            rows[turn] += support[answer], sum(support.values()) - support[answer]
            if forms := card.forms:
                answer = answer if len(answer) <= 40 else digest(answer)[:16]
                form = re.sub(r"[1-9]\d*", "9", re.sub(r"[^\W\d]+", "a", answer))
                is_repeated = call.reply.text.strip()[-160:].count(answer) > 1
                rows[turn] += 8 * forms.get(form, forms[""]), 2 * is_repeated
    return rows


def _embedded(state: State, encoder: Spec) -> dict[Turn, list[float]]:
    """Each reply's ending: its nearness to the question, and a fixed random projection."""
    endings = [call.reply.text.strip()[-160:] for call in state.said.values()]
    query, *_ = vectors = shared(encoder).embed([state.question, *endings])
    projection = np.random.RandomState(0).normal(0, 0.3, (len(query), 8))
    both = torch.cat([3 * query[:, None], torch.from_numpy(projection).float()], dim=1)
    return dict(zip(state.said, (vectors[1:] @ both).tolist(), strict=True))
