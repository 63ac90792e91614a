"""What agents and the decider are sent. Any change of wording makes stored calls miss.

What varies least comes first (role, task, messages), so that a prefix cache can reuse it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from e2cam.graph.team import VOTE, Agent, Team
from e2cam.hashing import digest
from e2cam.llm.calls import ChatMessage
from e2cam.tasks.task import Kind, Task

ROLE_PREFIX = "Your role: "
TASK_PREFIX = "Task:\n"
MESSAGE_PREFIX = "Message from "
PREVIOUS_ROUND = ", previous round"
HEADER_TOKENS = 8  # about what naming a message's sender costs
DECIDER_HEADING = "You make the team's final decision."
REPORT_FORMAT = "Quote the sentence or two from your own documents that help most. Add nothing."

_DOCUMENT = "\n\n<document>\n{}\n</document>"
_JUDGE = "Weigh the messages against each other and against the task. Some may be wrong."
_ANSWER_FORMAT: dict[Kind, str] = {
    "number": 'End with "Answer:" and the number.',
    "choice": 'End with "Answer:" and the letter of one option.',
    "text": 'End with "Answer:" and a short answer.',
    "span": 'End with "Answer:" and the answer alone, in as few words as you can.',
    "open": "",
    "code": "Give the complete function in one ```python block.",
}
_WHOLE_PROGRAM = "Give the complete program in one ```python block."
# Some coding roles only advise, so an agent is not told to write code.
_AGENT_FORMAT = _ANSWER_FORMAT | {"code": "If you write code, put it all in one ```python block."}


@dataclass(frozen=True)
class Message:
    """What another agent said."""

    sender: str
    role: str
    text: str
    temporal: bool  # from the previous round


def only_reports(team: Team, agent: Agent, task: Task) -> bool:
    """One that sees only some documents would have to guess, so it answers only if that counts."""
    sees_a_part = bool(agent.documents or task.documents)
    return sees_a_part and team.decider != VOTE and agent.id != team.output


def prompt_of(
    team: Team, agent: Agent | None, task: Task, inbox: Sequence[Message]
) -> tuple[ChatMessage, ...]:
    """An agent's or, for None, the decider's."""
    if agent:
        held = "".join(map(_DOCUMENT.format, agent.documents))
        system = f"{ROLE_PREFIX}{agent.role}\n{agent.prompt}{held}"
        wanted = REPORT_FORMAT if only_reports(team, agent, task) else _AGENT_FORMAT[task.kind]
    else:
        system = f"{DECIDER_HEADING}\n{team.decider or _JUDGE}"
        wanted = _WHOLE_PROGRAM if task.harness == "stdio" else _ANSWER_FORMAT[task.kind]
    blocks = [TASK_PREFIX + task.statement, *map(_render, inbox), wanted]
    return ChatMessage("system", system), ChatMessage("user", "\n\n".join(filter(None, blocks)))


def documents_in(system: str, documents: Sequence[str]) -> list[str]:
    """Those that a system prompt holds, in its order."""
    places = {text: system.find(_DOCUMENT.format(text)) for text in documents}
    return sorted((text for text in places if places[text] >= 0), key=places.__getitem__)


def wording_digest(task: Task, team: Team) -> str:
    """Changes with anything in the task or the prompts that could change an outcome."""
    first = team.agents[0]
    inbox = [Message(first.id, first.role, "", temporal) for temporal in (False, True)]
    prompts = [prompt_of(team, agent, task, inbox) for agent in (*team.agents, None)]
    wording = [message.content for prompt in prompts for message in prompt]
    wording += map(str, team.functions)
    wording += (document.shown for document in task.documents if document.supporting)
    return digest(wording, task.answer, task.test, task.entry_point)[:16]


def _render(message: Message) -> str:
    when = PREVIOUS_ROUND if message.temporal else ""
    return f"{MESSAGE_PREFIX}{message.sender} ({message.role}){when}:\n{message.text.strip()}"
