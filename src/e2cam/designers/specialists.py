"""The team of `dataset=specialists`. Its prompts hold the facts of a question's region."""

from collections.abc import Mapping

from e2cam.errors import E2camError
from e2cam.graph.team import Agent, Edge, Team
from e2cam.tasks.datasets.specialists import Question, Topic, question_of
from e2cam.tasks.task import Task

_REGISTRAR, _ARCHIVIST, _SOLVER = "registrar", "archivist", "solver"
_SOLVE = (
    "Find the message with a figure for the very things that the task names, and ignore the rest. "
    'Never use what a town once had. Reply in one line, as in "Answer: 7". If the task names two '
    'things, add their figures, as in "Answer: 3 + 5 = 8".'
)
_REGISTER = (
    "You know where people live. If the task names a person, copy the one sentence about them. "
    'If not, say "See the task".\n{facts}'
)
_SPECIALISE = (
    "You know {scope} the {things} of each town. Whatever the task asks, begin by copying, word "
    "for word, the one sentence below about the town that the task or a message names.\n"
    "{facts}"
)


class SpecialistsTeam:
    def propose(self, task: Task, draw: int = 0) -> Team:
        region = _question(task).region
        specialists = [_specialist(topic, figures) for topic, figures in region.figures.items()]
        homes = " ".join(f"{name} lives in {town}." for name, town in region.homes.items())
        registrar = Agent(_REGISTRAR, "Registrar", _REGISTER.format(facts=homes))
        archivist = _specialist(list(region.figures)[-1], region.old_figures, is_old=True)
        reporting = [archivist, *specialists]
        edges = [Edge(_REGISTRAR, _id(topic)) for topic in region.relayed]
        edges += [Edge(agent.id, _SOLVER) for agent in reporting]
        solver = Agent(_SOLVER, "Solver", _SOLVE)
        return Team([registrar, *reporting, solver], edges, output=_SOLVER)


def needed_edges(task_id: str) -> set[Edge]:
    """Those without which a question can only be guessed. Empty for a task of another data set."""
    if (question := question_of(task_id)) is None:
        return set()
    edges = {Edge(_id(topic), _SOLVER) for topic in question.topics}
    return edges | {Edge(_REGISTRAR, _id(t)) for t in question.topics if question.needs_registrar}


def _question(task: Task) -> Question:
    if (question := question_of(task.id)) is None:
        raise E2camError("topology=specialists holds the facts of dataset=specialists. Use both.")
    return question


def _specialist(topic: Topic, figures: Mapping[str, int], is_old: bool = False) -> Agent:
    has, scope = ("once had", "old figures for") if is_old else ("has", "only")
    facts = " ".join(f"{town} {has} {number} {topic.things}." for town, number in figures.items())
    prompt = _SPECIALISE.format(things=topic.things, scope=scope, facts=facts)
    return Agent(*((_ARCHIVIST, "Archivist") if is_old else (_id(topic), topic.role)), prompt)


def _id(topic: Topic) -> str:
    return topic.things
