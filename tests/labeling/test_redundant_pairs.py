"""Where either edge of a pair will do, pruning keeps one of each pair."""

import random
from dataclasses import dataclass
from statistics import fmean

import pytest
from explaining import trained
from worlds import label_in_world

from e2cam.explainer.options import TrainingOptions
from e2cam.graph.budget import Budget
from e2cam.graph.team_file import team_from_dict
from e2cam.labeling.e2.fast import FastOptions
from e2cam.runtime.roles import ROLES
from e2cam.simulation.synthetic import synthetic_tasks
from e2cam.simulation.world import World

pytestmark = pytest.mark.slow
_INFORMED, _UNINFORMED = 0.98, 0.1  # chances of being right


@dataclass(frozen=True)
class RedundantWorld(World):
    """Four agents write to two. Each of those needs a right message from its own pair of them."""

    @property
    def pairs(self):
        """For each receiver, the senders that it can use. An agent's id is its role."""
        roles = random.Random(self.seed).sample(sorted(ROLES), 6)
        return {roles[0]: roles[2:4], roles[1]: roles[4:]}

    @property
    def team(self):
        senders = sorted(sender for pair in self.pairs.values() for sender in pair)
        return team_from_dict(
            {
                "nodes": [{"id": role, "role": role} for role in (*senders, *self.pairs)],
                "edges": [{"source": s, "target": t} for s in senders for t in self.pairs],
            }
        )

    def agent_chance(self, role, topic, inbox):
        pair = self.pairs.get(role)
        is_informed = pair is None or any(heard.right and heard.role in pair for heard in inbox)
        return _INFORMED if is_informed else _UNINFORMED

    def pairs_kept(self, team):
        return fmean(
            any(edge.source in pair for edge in team.edges_into(receiver))
            for receiver, pair in self.pairs.items()
        )


def test_an_explainer_of_fast_labels_keeps_one_edge_of_each_redundant_pair():
    world, budget = RedundantWorld(101), Budget.parse("E75+N0")
    team = world.team
    cases = [(task, team) for task in synthetic_tasks("calibration", 10)]
    labels = label_in_world(world, cases, FastOptions())
    pruner = trained(labels, TrainingOptions(budgets=[str(budget)]))
    questions = [task.statement for task in synthetic_tasks("test", 10)]
    assert {world.pairs_kept(t) for t in pruner.prune([team] * 10, questions, budget)} == {1}
