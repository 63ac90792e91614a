"""Teams and questions as PyG graphs. No feature depends on an agent's id or place in the list.

Stored explainers depend on these features: a change needs a new explainer format.
"""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch

from e2cam.encoder import Encoder
from e2cam.explainer.role_averages import role_of
from e2cam.graph.budget import Budget
from e2cam.graph.team import VOTE, Agent, Team

NODE_FEATURES = 11  # after the question's embedding and the role's
EDGE_FEATURES = 1
_SIMILARITY = 10  # cosines differ by tenths


def team_tensors(
    teams: Sequence[Team], questions: Sequence[str], encoder: Encoder
) -> dict[str, Tensor]:
    """The teams end to end, with each role's embedding once. Edges count within their team."""
    roles: dict[tuple[str, ...], int] = {}
    nodes: list[int] = []
    links: list[int] = []
    first = 0
    for index, team in enumerate(teams):
        place = {agent_id: offset for offset, agent_id in enumerate(team.agent_ids)}
        for edge in team.edges:
            links += (place[edge.source], place[edge.target], edge.temporal, first)
        for agent, relatives in zip(team.agents, _relatives(team), strict=True):
            role = roles.setdefault(texts_of(agent), len(roles))
            nodes += (index, role, team.decider == VOTE, agent.id == team.output, *relatives)
        first += len(place)
    graph, role_of_node, votes, answers, ancestors, descendants = _columns(nodes, 6)
    source, target, temporal, offset = edges = _columns(links, 4)
    degrees = [
        np.bincount((end + offset)[temporal == kind], minlength=first)
        for kind in (0, 1)
        for end in (target, source)
    ]
    sizes = np.bincount(graph)
    shares = np.array([*degrees, ancestors, descendants]) / np.maximum(1, sizes[graph] - 1)
    query, texts = encoder.embed(questions), _embedded(list(roles), encoder)
    role_table = torch.stack([own[0] if len(own) == 1 else _direction(own) for own in texts])
    # How near a role is to the question carries over to roles that training never saw.
    near = _SIMILARITY * _nearness(query.numpy()[graph], texts, role_of_node)
    nearest = np.maximum.reduceat(near, np.cumsum(sizes) - sizes)[graph]
    similarity = near - (np.bincount(graph, near) / sizes)[graph], near - nearest
    features = np.column_stack([*shares, 1 / sizes[graph], votes, answers, *similarity])
    return {
        "query": query,
        "role": role_table,
        "node_count": torch.from_numpy(sizes),
        "node_role": torch.from_numpy(role_of_node),
        "node_features": torch.from_numpy(features).float(),
        "edge_count": torch.tensor([len(team.edges) for team in teams]),
        "edge_ends": torch.from_numpy(edges[:2].T.copy()),
        "edge_attr": torch.from_numpy(temporal).float().view(-1, 1),
    }


def texts_of(agent: Agent) -> tuple[str, ...]:
    """Each is embedded alone, since an encoder reads only the start of a long text."""
    return f"{role_of(agent)}: {agent.prompt}", *agent.documents


def collated(tensors: Mapping[str, Tensor]) -> Batch:
    """As one PyG batch, which is far quicker than collating a graph for each team."""
    sizes = tensors["node_count"]
    batch = torch.repeat_interleave(sizes)
    edge_batch = torch.repeat_interleave(tensors["edge_count"])
    ptr = torch.nn.functional.pad(sizes.cumsum(0), (1, 0))
    query = tensors["query"].index_select(0, batch)
    role = tensors["role"].index_select(0, tensors["node_role"])
    return Batch(
        x=torch.cat([query, role, tensors["node_features"]], dim=1),
        edge_index=(tensors["edge_ends"] + ptr[edge_batch, None]).T.contiguous(),
        edge_attr=tensors["edge_attr"],
        batch=batch,
        ptr=ptr,
    )


def budget_features(budgets: Sequence[Budget]) -> Tensor:
    return torch.tensor([[float(b.edges), float(b.agents)] for b in budgets]) / 100


def _embedded(groups: Sequence[Sequence[str]], encoder: Encoder) -> Sequence[Tensor]:
    return tuple(encoder.embed(list(chain(*groups))).split(list(map(len, groups))))


def _direction(vectors: Tensor) -> Tensor:
    return torch.nn.functional.normalize(vectors.sum(0), dim=0)


def _nearness(queries: np.ndarray, texts: Sequence[Tensor], role: np.ndarray) -> np.ndarray:
    """For each agent, the cosine of its question and the nearest of its texts."""
    sizes = np.array(list(map(len, texts)))
    table, starts = torch.cat(list(texts)).numpy(), np.cumsum(sizes) - sizes
    nth = (starts[role] + np.minimum(n, sizes[role] - 1) for n in range(sizes.max()))
    return np.asarray(np.max([np.einsum("ij,ij->i", queries, table[rows]) for rows in nth], axis=0))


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
