"""The team of `dataset=specialists`. Its prompts hold the facts of a question's town.

They depend on the town alone, so they never give away who is needed. They are worked examples,
because a very small model misreads a list of facts, and makes up those that it lacks.
"""

from e2cam.designers.topology import Topology
from e2cam.errors import E2camError
from e2cam.graph.team import Agent, Edge, Team
from e2cam.settings import checked
from e2cam.tasks.datasets.specialists import Region, Topic, question_of
from e2cam.tasks.task import Task

_REGISTRAR, _ARCHIVIST, _SOLVER = "registrar", "archivist", "solver"
_SOLVE = 'Answer the task from the messages, in one full sentence that begins with "The number of".'
_REPEAT = "Whatever the task asks, give the same reply."
_LOOK_UP = "Whatever the task asks, give your reply for the town that it or a message names."
_EXAMPLE = 'Task:\n{}\n\nEnd with "Answer:" and the number.\nReply: I only know {}.'
_ANY_TASKS = ("Count the cats.", "How many farms and inns are there?")
_TOWN_TASKS = (
    "How many cats are there in {}?",
    "Count the shops of {}.",
    "What is the total number of farms and inns in {}?",
)


@checked
class SpecialistsTeam(Topology):
    name = "specialists"

    def propose(self, task: Task, draw: int = 0) -> Team:
        if (question := question_of(task.id)) is None:
            raise E2camError(
                "topology=specialists holds the facts of dataset=specialists. Use both."
            )
        region, town = question.region, question.town
        resident = next(name for name, home in region.homes.items() if home == town)
        registrar = Agent(_REGISTRAR, "Registrar", _repeating(f"that {resident} lives in {town}"))
        old = f"the past: once {region.old_figures[town]} {list(region.figures)[-1].things}"
        archivist = Agent(_ARCHIVIST, "Archivist", _repeating(old))
        reporting = [archivist, *(_specialist(topic, region, town) for topic in region.figures)]
        edges = [Edge(_REGISTRAR, topic.things) for topic in region.relayed]
        edges += [Edge(agent.id, _SOLVER) for agent in reporting]
        solver = Agent(_SOLVER, "Solver", _SOLVE)
        return Team([registrar, *reporting, solver], edges, output=_SOLVER)


def _specialist(topic: Topic, region: Region, town: str) -> Agent:
    """One that hears the registrar knows several towns, and so must be told which is meant."""
    figures = region.figures[topic]
    if topic not in region.relayed:
        return Agent(topic.things, topic.role, _repeating(f"{topic.things}: {figures[town]}"))
    towns, count = list(figures), len(_TOWN_TASKS)
    first = towns.index(town) // count * count
    examples = (
        _EXAMPLE.format(task.format(known), f"{topic.things} in {known}: {figures[known]}")
        for task, known in zip(_TOWN_TASKS, towns[first : first + count], strict=True)
    )
    return Agent(topic.things, topic.role, "\n\n".join([_LOOK_UP, *examples]))


def _repeating(fact: str) -> str:
    return "\n\n".join([_REPEAT, *(_EXAMPLE.format(task, fact) for task in _ANY_TASKS)])
