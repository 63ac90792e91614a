"""Each agent's own text: the prompt of a built-in role, and its share of a task's documents."""

from dataclasses import replace

from e2cam.errors import E2camError, suggest
from e2cam.graph.team import Agent, Team
from e2cam.graph.team_file import check_decider
from e2cam.hashing import digest
from e2cam.tasks.task import Domain, Task

ROLES = {
    "Math Solver": "Work the problem out one step at a time, using any hints that hold up.",
    "Mathematical Analyst": (
        "Name the quantities, relate them with equations, and put the numbers in last."
    ),
    "Programming Expert": "Think in Python: write a short, correct function that does the job.",
    "Inspector": "Look for slips in the reasoning and code that you get, then solve it yourself.",
    "Project Manager": (
        "In about 50 words, say what the code must do and how to organise it. Write no code."
    ),
    "Algorithm Designer": (
        "In about 50 words, outline an algorithm and its data structures. Write no code."
    ),
    "Test Analyst": (
        "In about 50 words, list the inputs and corner cases most likely to break a solution."
    ),
    "Bug Fixer": "Mend every fault that you or others can find, and give the whole mended code.",
    "Knowledgeable Expert": "Recall the concepts and facts that the question turns on.",
    "Critic": "Test each claim that you get, and say exactly where one goes wrong.",
    "Mathematician": "Settle whatever can be settled by calculation or formal logic.",
    "Psychologist": "Draw on psychology, sociology and philosophy.",
    "Historian": "Draw on past events, their sources and their causes.",
    "Doctor": "Draw on medicine, biology and nutrition.",
    "Lawyer": "Draw on law, government and politics.",
    "Economist": "Draw on economics, finance and business.",
    "Programmer": "Draw on computing, engineering and physics.",
    "Reader": "You see only some of the documents. Use what they say, and make nothing up.",
}
POOLS: dict[Domain, tuple[str, ...]] = {
    "maths": ("Math Solver", "Mathematical Analyst", "Programming Expert", "Inspector"),
    "code": (
        "Project Manager",
        "Algorithm Designer",
        "Programming Expert",
        "Test Analyst",
        "Bug Fixer",
    ),
    "knowledge": (
        "Knowledgeable Expert",
        "Critic",
        "Mathematician",
        "Psychologist",
        "Historian",
        "Doctor",
        "Lawyer",
        "Economist",
        "Programmer",
    ),
}
_PROMPTS = {role.casefold(): prompt for role, prompt in ROLES.items()}


def with_role_prompts(team: Team) -> Team:
    """Spell out the built-in prompts, so that a stored team does not depend on the release."""
    check_decider(team.decider)
    return replace(team, agents=tuple(map(_with_prompt, team.agents)))


def _with_prompt(agent: Agent) -> Agent:
    if agent.function:
        return agent
    prompt = agent.prompt or _PROMPTS.get(agent.role.casefold())
    if prompt is None:
        raise E2camError(
            f"The role {agent.role!r} of agent {agent.id} is not built in, so it needs a "
            f'"prompt" of its own. {suggest(agent.role, ROLES)}'
        )
    return replace(agent, prompt=prompt)


def dealt(team: Team, task: Task) -> Team:
    """Evenly, by a shuffle that the task's id seeds. Agents get the texts, and never the marks.

    A team that was dealt these documents before stays as it is, however it has been pruned.
    """
    if not (texts := [document.shown for document in task.documents]):
        return team
    if held := {text for agent in team.agents for text in agent.documents}:
        if not held.issubset(texts):
            raise E2camError(
                f"Task {task.id} has documents to deal, and the team holds others already. "
                "Remove `documents` from its agents."
            )
        return team
    order = sorted(range(len(texts)), key=lambda index: digest("deal", task.id, index))
    agents = (
        replace(agent, documents=tuple(texts[i] for i in order[place :: len(team.agents)]))
        for place, agent in enumerate(team.agents)
    )
    return replace(team, agents=tuple(agents))
