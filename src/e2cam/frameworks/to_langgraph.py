"""A team as a runnable LangGraph graph."""

import operator
from functools import partial
from typing import Annotated, Any, TypedDict

from langchain_core.runnables import Runnable, RunnableLambda
from langgraph.graph import END, START, StateGraph

from e2cam.errors import E2camError
from e2cam.frameworks.steps import DECIDER, Ask, ExportedTurn
from e2cam.llm.calls import Completion, Request
from e2cam.llm.thinking import split_thinking
from e2cam.runtime.threads import block_on


class GraphState(TypedDict, total=False):
    question: str
    replies: Annotated[dict[str, str], operator.or_]
    answer: str


def build(steps: list[ExportedTurn], ask: Ask, ask_in_plain_code: Ask) -> Any:
    async def speak(step: ExportedTurn, ask: Ask, state: GraphState) -> GraphState:
        if not isinstance(state.get("question"), str):
            raise E2camError('Run the graph on {"question": "the question, as text"}.')
        reply = await step.speak(state["question"], state["replies"], ask)
        return {"replies": {step.name: reply.text}} if step.agent else {"answer": reply.text}

    def wait(step: ExportedTurn, state: GraphState) -> GraphState:
        return block_on(speak(step, ask_in_plain_code, state))

    graph = StateGraph(GraphState)
    for step in steps:
        node: Any = RunnableLambda(partial(wait, step), partial(speak, step, ask), name=step.name)
        about = {"role": step.agent.role, "prompt": step.agent.prompt} if step.agent else None
        graph.add_node(step.name, node, metadata=about)
    for step in steps:
        graph.add_edge(step.waits_for or START, step.name)
    return graph.add_edge(DECIDER, END).compile()


def asking(model: object) -> tuple[Ask, Ask]:
    """Ways to call a LangChain chat model, for `ainvoke` and for `invoke`."""
    if not isinstance(model, Runnable):
        raise E2camError(f"Give a LangChain chat model or an e2cam.Server, not {model!r:.60}.")

    async def ask(request: Request, wait: bool = False) -> Completion:
        chat = [dict(vars(message)) for message in request.messages]
        message = model.invoke(chat) if wait else await model.ainvoke(chat)
        text = message if isinstance(message, str) else str(message.text)
        return Completion(split_thinking(text, maybe_unfinished=False)[1], "stop", 0, 0)

    return ask, partial(ask, wait=True)
