"""Teams, tasks and scripted models that several test files use."""

import asyncio

from hypothesis import strategies as st

from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule, Scores
from e2cam.graph.team import Agent, Edge, Team
from e2cam.llm.backend import Backend
from e2cam.llm.calls import Completion, Sampling
from e2cam.llm.client import LLM
from e2cam.llm.store import CallStore
from e2cam.runtime.roles import ROLES
from e2cam.runtime.run import Call
from e2cam.runtime.runner import Runner
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.task import Task

SUM = Task("sum", "number", "maths", "What is 2 + 2?", "4")


def team_of(agents, edges="", **options):
    """team_of("abc", "ab b~c"): one letter for each agent, and ~ for a temporal edge."""
    return Team(
        tuple(Agent(name, f"Role {name}", f"Prompt {name}") for name in agents),
        tuple(Edge(word[0], word[-1], "~" in word) for word in edges.split()),
        **options,
    )


class Scripted(Backend):
    """Replies with `script(request)`, by default a text that is unique to the call."""

    identity = "scripted"
    concurrency = 8

    def __init__(self, script=None):
        self.requests = []
        self._script = script or (lambda request: f"Call {len(self.requests)}. Answer: 4")

    async def complete(self, request):
        self.requests.append(request)
        reply = self._script(request)
        await asyncio.sleep(0)
        return reply if isinstance(reply, Completion) else Completion(reply, "stop", 10, 5)


def with_runner(backend, work, store=None):
    async def main():
        async with LLM(backend, store or CallStore(None)) as llm:
            return await work(Runner(llm, Sampling(), Grader()))

    return asyncio.run(main())


def said(agent, answer, text, read, written):
    """An agent's first call, by its turn."""
    return {(agent, 0): Call(agent, 0, (), Completion(text, "stop", read, written), answer)}


def role_of(request):
    """The letter of a `team_of` agent, or None for the decider."""
    heading = request.messages[0].content.splitlines()[0]
    return heading[-1] if "Role" in heading else None


@st.composite
def teams(draw, most=7):
    size = draw(st.integers(1, most))
    roles = draw(st.lists(st.sampled_from(list(ROLES)), min_size=size, max_size=size))
    agents = [Agent(f"n{index}", role, ROLES[role]) for index, role in enumerate(roles)]
    rounds = draw(st.integers(1, 2))
    possible = [Edge(a.id, b.id) for i, a in enumerate(agents) for b in agents[i + 1 :]]
    if rounds > 1:
        possible += [Edge(a.id, b.id, temporal=True) for a in agents for b in agents]
    edges = [edge for edge in possible if draw(st.booleans())]
    return Team(tuple(draw(st.permutations(agents))), tuple(edges), rounds=rounds)


@st.composite
def scored_teams(draw):
    team, score = draw(teams()), st.sampled_from([0.0, 0.0, 0.3, 0.5, 1.0])
    return team, Scores(
        {agent: draw(score) for agent in team.agent_ids}, {e: draw(score) for e in team.edges}
    )


percents = st.integers(0, 100)
budgets = st.builds(lambda e, n: Budget.parse(f"E{e}+N{n}"), percents, percents)
rules = st.builds(
    PruningRule,
    st.sampled_from(["half_up", "floor", "ceil"]),
    st.integers(1, 3),
    st.sampled_from(["edges_first", "agents_first"]),
    st.integers(0, 5),
)
