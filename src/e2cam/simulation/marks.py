"""What a benchmark's marks say: which agents and messages a question needs.

These are the rules of ideal readers. They are fixed, so that nobody tunes them toward a result.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from e2cam.graph.team import Edge, Part, Team
from e2cam.runtime.prompts import REPORT_FORMAT, TASK_PREFIX, documents_in
from e2cam.tasks.task import Task

MARKED = "marked/1"  # a change to the rules or to a reply needs a new version
_OPENING = 30  # words of a document, with its title, that a message carries


@dataclass(frozen=True)
class Marks:
    """Documents are given as agents hold them."""

    task: Task
    supporting: frozenset[str]
    first_hops: frozenset[str]  # the question names their titles; if it names none, all are

    @classmethod
    def of(cls, task: Task) -> "Marks":
        marked, question = [d for d in task.documents if d.supporting], task.question.casefold()
        titles = ((d, re.sub(r"\s*\([^()]*\)$", "", d.title).casefold()) for d in marked)
        named = [document for document, title in titles if title and title in question]
        return cls(task, *(frozenset(d.shown for d in of) for of in (marked, named or marked)))

    def reply(self, system: str, user: str) -> str:
        """An ideal reader's. It reacts only to what its prompt holds."""
        task, inbox = self.task, user.removeprefix(TASK_PREFIX + self.task.statement)
        heard = {text for text in self.supporting if _opening(text) in inbox}
        held = documents_in(system, [document.shown for document in task.documents])
        passed = self.passed_on(held, not heard.isdisjoint(self.first_hops))
        if user.endswith(REPORT_FORMAT):
            return "\n".join(map(_opening, passed)) or "I hold no documents."
        if not self.supporting <= heard.union(passed):
            return "Answer: I cannot tell"
        return f"Answer: {task.answers[0] or ('A' if task.choices else '1')}"

    def passed_on(self, held: Sequence[str], heard_first_hop: bool = False) -> list[str]:
        """With nothing to pass on, a reader sends one other document, so its form tells nothing."""
        knows_what_to_seek = heard_first_hop or not self.first_hops.isdisjoint(held)
        found = [text for text in held if text in self.supporting and knows_what_to_seek]
        return found or sorted(held, key=self.supporting.__contains__)[:1]

    def needed_agents(self, team: Team) -> list[str]:
        return [agent.id for agent in team.agents if self.supporting.intersection(agent.documents)]

    def needed_edges(self, team: Team) -> list[Edge]:
        """Those that bring a first hop to a reader who waits for one. Any one will do for it."""
        telling = {a.id for a in team.agents if self.first_hops.intersection(a.documents)}
        waiting = {
            agent.id
            for agent in team.agents
            if self.supporting.intersection(agent.documents) - {*self.passed_on(agent.documents)}
        }
        return [edge for edge in team.edges if edge.source in telling and edge.target in waiting]

    def needed(self, team: Team) -> set[Part]:
        return {*self.needed_agents(team), *self.needed_edges(team)}

    def all_kept(self, team: Team, kept: Team) -> bool:
        """Whether this part of the team has all supporting documents, and can bring them out."""
        held = {text for agent in kept.agents for text in agent.documents}
        edges = [edge for edge in self.needed_edges(team) if edge.target in kept.agent_ids]
        told = {edge.target for edge in edges if edge in kept.edges}
        return self.supporting <= held and all(edge.target in told for edge in edges)

    def needed_part(self, team: Team) -> Team:
        """The marked readers, with the edges that they need, and whatever is pinned."""
        kept = self.needed(team) | team.pinned
        return team.without(set(team.parts) - kept)


def _opening(document: str) -> str:
    return " ".join(document.split(maxsplit=_OPENING)[:_OPENING]) + " …"
