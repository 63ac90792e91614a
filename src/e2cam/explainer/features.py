"""States as PyG graphs. No feature depends on an agent's id, a gold answer or a call not made.

Stored explainers depend on these features: a change needs a new explainer format.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from math import log1p

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch_geometric.data import Batch

from e2cam.encoder import Encoder
from e2cam.errors import E2camError
from e2cam.explainer.ranks import Floats
from e2cam.explainer.role_averages import role_of
from e2cam.explainer.state import State
from e2cam.graph.budget import Budget
from e2cam.graph.team import VOTE, Agent
from e2cam.runtime.run import DECIDER

Tensors = dict[str, Tensor]  # those named node_* or edge_* have a row for each, graph by graph
Features = Callable[[State, Encoder], tuple[ArrayLike, ArrayLike]]  # columns of turns and reads
_EMPTY = Batch()  # to copy, since PyG makes a new class for each batch that it constructs
_ENDING = 160  # characters, in which a reply's last steps lead up to its answer


def tensors_of(
    states: Sequence[State], features: Features | None, encoder: Encoder, roles: dict[str, int]
) -> Tensors:
    """The states end to end, with each text's embedding once. `roles` gains those that it lacks."""
    texts: dict[str, int] = {}
    places = [
        [texts.setdefault(own, len(texts)) for own in (state.question, texts_of(agent)[0])]
        for state in states
        for agent in state.agents
    ]
    vectors = encoder.embed(list(texts))
    nodes, edges, node_roles, edge_roles = [], [], list[int](), list[int]()
    for state in states:
        counts = len(state.turns), len(state.reads)
        more = features(state, encoder) if features else [np.empty((n, 0)) for n in counts]
        nodes.append(np.c_[_places(state), _replies(state), rows_of(more[0], counts[0])])
        edges.append(np.c_[_messages(state), rows_of(more[1], counts[1])])
        names = list(map(role_of, state.agents))
        node_roles += (roles.setdefault(name, len(roles)) for name in names)
        pairs = (f"{names[a]} -> {names[b]}" for a, b in state.ends.tolist())
        edge_roles += (roles.setdefault(pair, len(roles)) for pair in pairs)
    return {
        "texts": vectors,
        "node_count": torch.tensor(list(map(len, nodes))),
        "node_texts": torch.tensor(places),
        "node_features": torch.from_numpy(np.concatenate(nodes, dtype=np.float32)),
        "node_role": torch.tensor(node_roles),
        "edge_count": torch.tensor(list(map(len, edges))),
        "edge_ends": torch.from_numpy(np.concatenate([state.ends for state in states])),
        "edge_attr": torch.from_numpy(np.concatenate(edges, dtype=np.float32)),
        "edge_role": torch.tensor(edge_roles, dtype=torch.long),
    }


def rows_of(values: ArrayLike, count: int) -> Floats:
    """What a plug-in gave, checked."""
    if len(rows := np.atleast_1d(np.asarray(values, dtype=np.float32))) != count:
        raise E2camError(
            "Features and targets must give a row for each of state.turns, and then a row for "
            f"each of state.reads. One gave {len(rows)} rows for {count}."
        )
    return rows


def collated(tensors: Mapping[str, Tensor]) -> Batch:
    """As one PyG batch, which is far quicker than collating a graph for each state."""
    rest = dict(tensors)
    sizes, edge_batch = rest.pop("node_count"), torch.repeat_interleave(rest.pop("edge_count"))
    ptr = torch.nn.functional.pad(sizes.cumsum(0), (1, 0))
    texts = rest.pop("texts").index_select(0, rest.pop("node_texts").flatten())
    rest["x"] = torch.cat([texts.view(int(ptr[-1]), -1), rest.pop("node_features")], dim=1)
    rest["edge_index"] = (rest.pop("edge_ends") + ptr[edge_batch, None]).T.contiguous()
    return copy(_EMPTY).update(rest | {"batch": torch.repeat_interleave(sizes), "ptr": ptr})


def texts_of(agent: Agent) -> tuple[str, ...]:
    """Each is embedded alone, since an encoder reads only the start of a long text."""
    return f"{role_of(agent)}: {agent.prompt}", *agent.documents


def budget_features(budgets: Sequence[Budget]) -> Tensor:
    return torch.tensor([[float(b.edges), float(b.agents)] for b in budgets]) / 100


def _places(state: State) -> Floats:
    """Each turn's degrees, its round, and how the team decides."""
    team, size = state.run.team, len(state.run.team.agents)
    degrees = [np.bincount(end, minlength=len(state.turns)) / size for end in state.ends.T]
    rest = [
        [nth / team.rounds, name in (DECIDER, team.output), team.decider == VOTE, 1 / size]
        for name, nth in state.turns
    ]
    return np.column_stack([*degrees, rest])


def _replies(state: State) -> Floats:
    """How the vote stands. Then, for a call that was made: its support, and signs of a slip."""
    said = state.said
    votes = Counter(call.answer for call in said.values() if call.answer is not None)
    first, second, *_ = *sorted(votes.values(), reverse=True), 0, 0
    rows = np.zeros((len(state.turns), 13))
    rows[:, :3] = len(said) / len(state.turns), min(first - second, 3), min(len(votes), 4)
    for row, turn in zip(rows, state.turns, strict=True):
        if call := said.get(turn):
            support, reply = votes[answer := call.answer or ""], call.reply
            share = support / (votes.total() or 1)
            row[3:8] = 1, support > 0, min(support, 4), share, support == first
            row[8:10] = log1p(reply.completion_tokens), reply.logprob or 0
            word = re.compile(rf"(?<!\w){re.escape(answer)}(?!\w)", re.I * answer.islower())
            is_derived = support > 0 and len(word.findall(reply.text[-_ENDING:])) > 1
            row[10:] = log1p(len(answer)), answer.isdigit(), is_derived
    return rows


def _messages(state: State) -> Floats:
    """Whether each crosses rounds, has been written, and has been read."""
    said = state.said
    rows = [[a[1] < b[1], a in said, b in said and a in said[b].read] for a, b in state.reads]
    return np.array(rows, dtype=float).reshape(-1, 3)
