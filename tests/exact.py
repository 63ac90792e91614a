"""A team's exact accuracy in a world, summed over every way that its agents can be right."""

from collections import Counter, defaultdict
from functools import cache, lru_cache
from itertools import product

from e2cam.graph.team import VOTE, Edge, Team
from e2cam.simulation.world import WRONG_ANSWERS, Heard, World, topic_of
from e2cam.tasks.task import Task

_Right = frozenset[str]  # the agents that are right in one round


def exact_accuracy(world: World, team: Team, task: Task) -> float:
    """From 0 to 1. The cost doubles with each agent, or quadruples over several rounds."""
    wrong_answers = min(WRONG_ANSWERS, len(task.choices) - 1) if task.choices else WRONG_ANSWERS
    return _accuracy(world, team, topic_of(task.statement), wrong_answers)


def exact_effect(world: World, team: Team, task: Task, edge: Edge) -> float:
    """The accuracy that is lost by removing the edge."""
    return exact_accuracy(world, team, task) - exact_accuracy(world, team.without([edge]), task)


@lru_cache(maxsize=65536)
def _accuracy(world: World, team: Team, topic: str, wrong_answers: int) -> float:
    chances = _one_round(world, team, topic, None)
    for _ in range(team.rounds - 1):
        later: dict[_Right, float] = defaultdict(float)
        for before, chance_before in chances.items():
            for right, chance in _one_round(world, team, topic, before).items():
                later[right] += chance_before * chance
        chances = later

    def decide(right: int) -> float:
        wrong = len(team.agents) - right
        if team.decider == VOTE:
            return _vote_chance(right, wrong, wrong_answers)
        return world.decider_chance(right, wrong)

    return sum(chance * decide(len(right)) for right, chance in chances.items())


def _one_round(world: World, team: Team, topic: str, before: _Right | None) -> dict[_Right, float]:
    chances: dict[_Right, float] = {frozenset(): 1.0}
    for agent in team.speaking_order:
        edges = [e for e in team.edges_into(agent.id) if before is not None or not e.temporal]
        extended = {}
        for right, chance in chances.items():
            inbox = [
                Heard(
                    team.agent(e.source).role, e.source in ((before or ()) if e.temporal else right)
                )
                for e in edges
            ]
            success = world.agent_chance(agent.role, topic, inbox)
            extended[right | {agent.id}] = chance * success
            extended[right] = chance * (1 - success)
        chances = extended
    return chances


@cache
def _vote_chance(right: int, wrong: int, wrong_answers: int) -> float:
    wins = 0.0
    for ballots in product(range(wrong_answers), repeat=wrong):
        rivals = list(Counter(ballots).values())
        if right >= max(rivals, default=0):
            wins += 1 / (1 + rivals.count(right))
    return wins / float(wrong_answers**wrong)
