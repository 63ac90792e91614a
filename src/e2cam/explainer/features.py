"""Teams and questions as PyG graphs. No feature depends on an agent's id or place in the list.

Stored explainers depend on these features: a change needs a new explainer format.
"""

from collections.abc import Sequence

import networkx as nx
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
    queries = encoder.embed(questions).split(1)
    roles = encoder.embed([f"{a.role}: {a.prompt}" for team in teams for a in team.agents])
    sizes = [len(team.agents) for team in teams]
    return [_graph(*parts) for parts in zip(teams, queries, roles.split(sizes), strict=True)]


def budget_features(budgets: Sequence[Budget]) -> Tensor:
    return torch.tensor([[float(b.edges), float(b.agents)] for b in budgets]) / 100


def _graph(team: Team, query: Tensor, roles: Tensor) -> Data:
    position = team.agent_ids.index
    ends = [[position(edge.source), position(edge.target)] for edge in team.edges]
    return Data(
        num_nodes=len(team.agents),
        query=query,
        role=roles,
        structure=_structure(team),
        edge_index=torch.tensor(ends, dtype=torch.long).view(-1, 2).T.contiguous(),
        temporal=torch.tensor([float(edge.temporal) for edge in team.edges]).view(-1, 1),
    )


def _structure(team: Team) -> Tensor:
    spatial, temporal = nx.DiGraph(), nx.DiGraph()
    for graph in (spatial, temporal):
        graph.add_nodes_from(team.agent_ids)
    for edge in team.edges:
        (temporal if edge.temporal else spatial).add_edge(edge.source, edge.target)
    size, rows = len(team.agents), []
    for agent in team.agent_ids:
        counts = (
            spatial.in_degree(agent),
            spatial.out_degree(agent),
            temporal.in_degree(agent),
            temporal.out_degree(agent),
            len(nx.ancestors(spatial, agent)),
            len(nx.descendants(spatial, agent)),
        )
        shares = [count / max(1, size - 1) for count in counts]
        rows.append([*shares, 1 / size, float(team.decider == VOTE)])
    return torch.tensor(rows)
