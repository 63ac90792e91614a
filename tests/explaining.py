"""Examples and settings for quick trainings."""

from pathlib import Path
from tempfile import TemporaryDirectory
from zlib import crc32

import torch

from e2cam.explainer.data import LabelData
from e2cam.explainer.options import TrainingOptions
from e2cam.explainer.training import train
from e2cam.graph.pruning import Scores
from e2cam.graph.team import Agent, Edge, Team
from e2cam.graph.team_file import graph_id, team_to_dict
from e2cam.labeling.labels import EdgeLabel, Label, LabelProtocol, NodeLabel
from e2cam.llm.calls import Sampling
from e2cam.plugins import shipped
from e2cam.runtime.roles import ROLES
from e2cam.simulation.synthetic import synthetic_tasks
from e2cam.simulation.world import TOPICS, topic_of

_ROLES = dict(zip(TOPICS, ["Critic", "Doctor", "Lawyer", "Historian", "Inspector"], strict=True))
CHAIN = Team(
    tuple(Agent(topic, role, ROLES[role]) for topic, role in _ROLES.items()),
    tuple(map(Edge, TOPICS, TOPICS[1:])),
)


class Words:
    """An encoder that needs no download."""

    def embed(self, texts):
        vectors = torch.zeros(len(texts), 64)
        for row, text in enumerate(texts):
            for word in text.lower().split():
                vectors[row, crc32(word.encode(errors="replace")) % 64] += 1
        return torch.nn.functional.normalize(vectors)


SMALL = TrainingOptions().changed(
    encoder={"_target_": "explaining.Words"},
    model={"width": 16},
    trainer={"max_epochs": 4},
    data={"batch_size": 8, "cache_dir": None},
)


ADAPTIVE = SMALL.changed(adaptive=True, module=shipped("model", "adaptive")["module"])


def trained(labels, options=SMALL, callbacks=()):
    with TemporaryDirectory() as folder:
        return train(LabelData(labels, options), Path(folder), callbacks=callbacks)[0]


def label_of(question, team, effects):
    """As a labeler of one's own would give it."""
    return Label(
        task_id=question,
        graph_id=graph_id(team),
        status="ok",
        dataset="d",
        question=question,
        team=team_to_dict(team),
        inputs="",
        conditions=LabelProtocol(llm="x", sampling=Sampling(), seed=0, repetitions=1, paired=True),
        grader=0,
        utility_rule=None,
        nodes=[NodeLabel(id=a, effect=v, utility=v) for a, v in effects.agents.items()],
        edges=[EdgeLabel(**vars(e), effect=v, utility=v) for e, v in effects.edges.items()],
    )


def example(question, team=CHAIN, needed=None):
    """The topic's specialist is the one agent that matters, and the first edge the one edge."""
    agents = {agent: float(agent == (needed or topic_of(question))) for agent in team.agent_ids}
    edges = {edge: float(edge == team.edges[0]) for edge in team.edges}
    return label_of(question, team, Scores(agents, edges))


EXAMPLES = [example(task.statement) for task in synthetic_tasks("calibration", 150)]
