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
class Delivery:
    sender: Agent
    text: str
    temporal: bool = False


def only_reports(team: Team, agent: Agent, task: Task) -> bool:
    """One that sees only some documents would have to guess, so it answers only if that counts."""
    sees_a_part = bool(agent.documents or task.documents)
    return sees_a_part and team.decider != VOTE and agent.id != team.output


def agent_prompt(
    team: Team, agent: Agent, task: Task, inbox: Sequence[Delivery]
) -> tuple[ChatMessage, ...]:
    held = "".join(map(_DOCUMENT.format, agent.documents))
    reports = only_reports(team, agent, task)
    system = f"{ROLE_PREFIX}{agent.role}\n{agent.prompt}{held}"
    return _prompt(system, task, inbox, REPORT_FORMAT if reports else _AGENT_FORMAT[task.kind])


def documents_in(system: str, documents: Sequence[str]) -> list[str]:
    """Those that a system prompt holds, in its order."""
    places = {text: system.find(_DOCUMENT.format(text)) for text in documents}
    return sorted((text for text in places if places[text] >= 0), key=places.__getitem__)


def decider_prompt(
    instructions: str | None, task: Task, inbox: Sequence[Delivery]
) -> tuple[ChatMessage, ...]:
    system = f"{DECIDER_HEADING}\n{instructions or _JUDGE}"
    answer_format = _WHOLE_PROGRAM if task.harness == "stdio" else _ANSWER_FORMAT[task.kind]
    return _prompt(system, task, inbox, answer_format)


def wording_digest(task: Task, team: Team) -> str:
    """Changes with anything in the task or the prompts that could change an outcome."""
    inbox = [Delivery(team.agents[0], "", temporal) for temporal in (False, True)]
    prompts = [agent_prompt(team, agent, task, inbox) for agent in team.agents]
    prompts.append(decider_prompt(team.decider, task, inbox))
    wording = [message.content for prompt in prompts for message in prompt]
    wording += map(str, team.functions)
    wording += (document.shown for document in task.documents if document.supporting)
    return digest(wording, task.answer, task.test, task.entry_point)[:16]


def _prompt(
    system: str, task: Task, inbox: Sequence[Delivery], answer_format: str
) -> tuple[ChatMessage, ...]:
    blocks = [TASK_PREFIX + task.statement, *map(_render, inbox), answer_format]
    return ChatMessage("system", system), ChatMessage("user", "\n\n".join(filter(None, blocks)))


def _render(delivery: Delivery) -> str:
    sender, when = delivery.sender, PREVIOUS_ROUND if delivery.temporal else ""
    return f"{MESSAGE_PREFIX}{sender.id} ({sender.role}){when}:\n{delivery.text.strip()}"
