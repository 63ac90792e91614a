"""Where either edge of a pair will do, does pruning keep one of each pair?"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from e2cam.experiments.studies.labelling import Row, accuracies, label_in_world
from e2cam.explainer.examples import examples_from
from e2cam.explainer.options import TrainingOptions
from e2cam.explainer.training import Training
from e2cam.graph.budget import Budget
from e2cam.graph.team import Team
from e2cam.graph.team_file import team_from_dict
from e2cam.labeling.e2.options import FastOptions, LabelerOptions, PaperOptions
from e2cam.runtime.roles import ROLES
from e2cam.simulation.synthetic import synthetic_tasks
from e2cam.simulation.world import Heard, World

_BUDGET = Budget.parse("E75+N0")  # keeps two of the eight edges, so there is none to spare
_INFORMED, _UNINFORMED = 0.98, 0.1  # chances of being right
_LABELERS: dict[str, LabelerOptions] = {
    "fast": FastOptions(),
    "fast, joint=false": FastOptions(joint=False),
    "paper, paired": PaperOptions(paired=True, nodes="removal"),
    "paper, independent": PaperOptions(nodes="removal"),
}


@dataclass(frozen=True)
class RedundantWorld(World):
    """Four agents write to two. Each of those needs a right message from its own pair of them."""

    @property
    def pairs(self) -> dict[str, list[str]]:
        """For each receiver, the senders that it can use. An agent's id is its role."""
        roles = random.Random(self.seed).sample(sorted(ROLES), 6)
        return {roles[0]: roles[2:4], roles[1]: roles[4:]}

    @property
    def team(self) -> Team:
        senders = sorted(sender for pair in self.pairs.values() for sender in pair)
        return team_from_dict(
            {
                "nodes": [{"id": role, "role": role} for role in (*senders, *self.pairs)],
                "edges": [{"source": s, "target": t} for s in senders for t in self.pairs],
            }
        )

    def agent_chance(self, role: str, topic: str, inbox: Sequence[Heard]) -> float:
        pair = self.pairs.get(role)
        is_informed = pair is None or any(heard.right and heard.role in pair for heard in inbox)
        return _INFORMED if is_informed else _UNINFORMED

    def pairs_kept(self, team: Team) -> float:
        return fmean(
            any(edge.source in pair for edge in team.edges_into(receiver))
            for receiver, pair in self.pairs.items()
        )


def rows(
    world: World, test_tasks: int, calls: int = 3000, training: TrainingOptions = TrainingOptions()
) -> Iterator[Row]:
    """One row for each labeler, whose explainer prunes the team for new questions."""
    world = RedundantWorld(world.seed)
    team = world.team
    cases = [(task, team) for task in synthetic_tasks("calibration", calls // team.calls)]
    test = [(task, team) for task in synthetic_tasks("test", test_tasks)]
    for name, options in _LABELERS.items():
        labels, sent = label_in_world(world, cases, options, calls)
        pruner = Training(examples_from(labels), training).run()
        pruned = pruner.prune([team] * len(test), [t.statement for t, _ in test], _BUDGET)
        yield {
            "labeler": name,
            "sent": sent[-1],
            "graphs": len(labels),
            "pairs_kept": 100 * fmean(map(world.pairs_kept, pruned)),
            "unpruned": float(accuracies(world, test, [team] * len(test)).mean()),
            "accuracy": float(accuracies(world, test, pruned).mean()),
        }
