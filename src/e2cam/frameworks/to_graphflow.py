"""A team as a runnable AutoGen GraphFlow."""

import asyncio
from collections.abc import Collection, Sequence

from autogen_agentchat.agents import BaseChatAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import BaseChatMessage, TextMessage
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow
from autogen_core import CancellationToken
from autogen_core.models import ChatCompletionClient, RequestUsage, SystemMessage, UserMessage

from e2cam.errors import E2camError
from e2cam.frameworks.steps import Ask, ExportedTurn
from e2cam.llm.calls import Completion, Request
from e2cam.llm.thinking import split_thinking


class _Speaker(BaseChatAgent):
    """GraphFlow hands it every message. It passes on only those of its edges."""

    def __init__(self, step: ExportedTurn, team: Collection[str], ask: Ask) -> None:
        super().__init__(step.name, step.agent.role if step.agent else "Gives the final answer.")
        self._step, self._team, self._ask = step, team, ask

    @property
    def produced_message_types(self) -> Sequence[type[BaseChatMessage]]:
        return (TextMessage,)

    async def on_messages(
        self, messages: Sequence[BaseChatMessage], cancellation_token: CancellationToken
    ) -> Response:
        # After an earlier run its last messages are still here, so the latest of each counts.
        said = {message.source: message.to_text() for message in messages}
        questions = [message.to_text() for message in messages if message.source not in self._team]
        if not questions:
            raise E2camError('Run the flow with task="the question, as text".')
        speaking = asyncio.ensure_future(self._step.speak(questions[-1], said, self._ask))
        cancellation_token.link_future(speaking)
        reply = await speaking
        usage = RequestUsage(reply.prompt_tokens, reply.completion_tokens)
        message = TextMessage(content=reply.text, source=self.name, models_usage=usage)
        return Response(chat_message=message)

    async def on_reset(self, cancellation_token: CancellationToken) -> None:
        """It keeps nothing between runs."""


def build(steps: Sequence[ExportedTurn], ask: Ask) -> GraphFlow:
    names = {step.name for step in steps}
    builder = DiGraphBuilder()
    for step in steps:
        builder.add_node(_Speaker(step, names, ask))
    for step in steps:
        for earlier in step.waits_for:
            builder.add_edge(earlier, step.name)
    return GraphFlow(builder.get_participants(), builder.build())


def asking(client: object) -> Ask:
    if not isinstance(client, ChatCompletionClient):
        raise E2camError(f"Give an AutoGen model client or an e2cam.Server, not {client!r:.60}.")

    async def ask(request: Request) -> Completion:
        system, user = (message.content for message in request.messages)
        result = await client.create(
            [SystemMessage(content=system), UserMessage(content=user, source="user")]
        )
        _, text = split_thinking(str(result.content), maybe_unfinished=False)
        return Completion(text, "stop", result.usage.prompt_tokens, result.usage.completion_tokens)

    return ask
