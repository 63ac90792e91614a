"""Teams and questions as PyG graphs. No feature depends on an agent's id or place in the list.

Stored explainers depend on these features: a change needs a new explainer format.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from e2cam.encoder import TextEncoder
from e2cam.graph.budget import Budget
from e2cam.graph.team import VOTE, Team

STRUCTURE_FEATURES = 8


def team_graphs(
    teams: Sequence[Team], questions: Sequence[str], encoder: TextEncoder
) -> list[Data]:
    """One graph for each team, for a loader to shuffle and batch."""
    whole = team_batch(teams, questions, encoder)
    graphs, first_node, first_edge = [], 0, 0
    for team, query in zip(teams, whole.query.split(1), strict=True):
        nodes = slice(first_node, first_node + len(team.agents))
        edges = slice(first_edge, first_edge + len(team.edges))
        graph = Data(
            num_nodes=len(team.agents),
            query=query,
            role=whole.role[whole.role_of_node[nodes]],
            structure=whole.structure[nodes],
            edge_index=whole.edge_index[:, edges] - first_node,
            temporal=whole.temporal[edges],
        )
        graphs.append(graph)
        first_node, first_edge = nodes.stop, edges.stop
    return graphs


def team_batch(teams: Sequence[Team], questions: Sequence[str], encoder: TextEncoder) -> Data:
    """The teams as one graph, which is far quicker than collating them. Each role is in it once."""
    roles: dict[tuple[str, str], int] = {}
    nodes: list[int] = []
    links: list[int] = []
    first = 0
    for index, team in enumerate(teams):
        place = {agent_id: first + offset for offset, agent_id in enumerate(team.agent_ids)}
        for edge in team.edges:
            links += (place[edge.source], place[edge.target], edge.temporal)
        for agent, relatives in zip(team.agents, _relatives(team), strict=True):
            role = roles.setdefault((agent.role, agent.prompt), len(roles))
            nodes += (index, role, len(place), team.decider == VOTE, *relatives)
        first += len(place)
    batch, role_of_node, size, votes, ancestors, descendants = _columns(nodes, 6)
    source, target, temporal = edges = _columns(links, 3)
    degrees = [
        np.bincount(end[temporal == kind], minlength=first)
        for kind in (0, 1)
        for end in (target, source)
    ]
    shares = np.array([*degrees, ancestors, descendants]) / np.maximum(1, size - 1)
    return Data(
        batch=torch.from_numpy(batch),
        query=encoder.embed(questions),
        role=encoder.embed([f"{role}: {prompt}" for role, prompt in roles]),
        role_of_node=torch.from_numpy(role_of_node),
        structure=torch.from_numpy(np.column_stack([*shares, 1 / size, votes])).float(),
        edge_index=torch.from_numpy(edges[:2]),
        temporal=torch.from_numpy(temporal).float().view(-1, 1),
    )


def budget_features(budgets: Sequence[Budget]) -> Tensor:
    return torch.tensor([[float(b.edges), float(b.agents)] for b in budgets]) / 100


def _columns(rows: list[int], width: int) -> np.ndarray:
    return np.array(rows, dtype=np.int64).reshape(-1, width).T.copy()


def _relatives(team: Team) -> list[tuple[int, int]]:
    """Each agent's numbers of ancestors and of descendants, within a round."""
    turn = {agent.id: index for index, agent in enumerate(team.speaking_order)}
    links = sorted([(turn[e.source], turn[e.target]) for e in team.edges if not e.temporal])
    before, after = [0] * len(turn), [0] * len(turn)  # sets of turns, as bits
    for source, target in links:
        before[target] |= before[source] | 1 << source
    for source, target in reversed(links):
        after[source] |= after[target] | 1 << target
    return [(before[turn[a]].bit_count(), after[turn[a]].bit_count()) for a in team.agent_ids]
