"""A program's chat requests and their replies: the texts in them, and valid edits."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from e2cam.llm.thinking import split_thinking

Json = dict[str, Any]
NEUTRAL = "I have nothing to add."  # the reply of an agent that is removed
OMITTED = "[omitted]"  # stands where a message was, so that roles still alternate
# With any of these, the program expects a reply of a form that the neutral line lacks.
_STEERING = ("tools", "functions", "structured_outputs", "logprobs", "logit_bias", "audio")


@dataclass(frozen=True, eq=False)
class Passage:
    """One text of a request: a message, a part of one, or a tool call's arguments."""

    text: str
    role: str
    name: str | None
    tool_call: str | None  # the id of the call whose arguments or result this is
    holder: Json
    key: str

    @property
    def is_instruction(self) -> bool:
        return self.role in ("system", "developer")

    def omit(self, spans: Sequence[tuple[int, int]]) -> None:
        """A tool call and its result both stay, since servers refuse one without the other."""
        text = self.text
        for start, end in sorted(spans, reverse=True):
            text = text[:start] + OMITTED + text[end:]
        self.holder[self.key] = "{}" if self.key == "arguments" else text


class Chat:
    """Raises ValueError for anything that is no chat request."""

    def __init__(self, data: bytes, agent: str | None = None) -> None:
        try:
            self.body: Json = json.loads(data)
            self.passages = [p for message in self.body["messages"] for p in _passages(message)]
            self.model = str(self.body.get("model") or "")
            form = (self.body.get("response_format") or {}).get("type", "text")
            self._wants_usage = (self.body.get("stream_options") or {}).get("include_usage")
        except (LookupError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError("not a chat request") from error
        instructions = [passage for passage in self.passages if passage.is_instruction]
        self.system = "\n".join(passage.text for passage in instructions).strip()
        self.opening = instructions or self.passages[:1]
        self.name = agent or next((p.name for p in instructions if p.name), None)
        self.streams = bool(self.body.get("stream"))
        is_plain = form == "text" and self.body.get("n") in (None, 1)
        self.steers = not is_plain or any(map(self.body.get, _STEERING))

    def served(self, completion: Json) -> tuple[bytes, str]:
        """A whole reply in the form that this request asks for, and its content type."""
        if not self.streams:
            return json.dumps(completion).encode(), "application/json"
        head = completion | {"object": "chat.completion.chunk", "usage": None}
        chunks = [head | {"choices": [step]} for c in completion["choices"] for step in _steps(c)]
        if self._wants_usage:
            chunks.append(head | {"choices": [], "usage": completion.get("usage")})
        lines = [*map(json.dumps, chunks), "[DONE]"]
        return "".join(f"data: {line}\n\n" for line in lines).encode(), "text/event-stream"

    def neutral_reply(self) -> Json:
        head = {"id": "e2cam", "object": "chat.completion", "created": 0, "model": self.model}
        choice = {"index": 0, "message": {"role": "assistant", "content": NEUTRAL}}
        usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        return head | {"choices": [choice | {"finish_reason": "stop"}], "usage": usage}


def _passages(message: Json) -> Iterator[Passage]:
    content, result_of = message.get("content"), message.get("tool_call_id")
    places = [(part, "text", result_of) for part in content] if isinstance(content, list) else []
    places.append((message, "content", result_of))
    for call in message.get("tool_calls") or ():
        places.append((call.get("function", {}), "arguments", call["id"]))
    name = str(message.get("name") or "") or None
    for holder, key, tool_call in places:
        if isinstance(text := holder.get(key), str):
            yield Passage(text, message["role"], name, tool_call and str(tool_call), holder, key)


def _steps(choice: Json) -> list[Json]:
    delta, place = dict(choice["message"]), {"index": choice.get("index", 0)}
    if calls := delta.get("tool_calls"):
        delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
    return [
        place | {"delta": delta, "logprobs": choice.get("logprobs"), "finish_reason": None},
        place | {"delta": {}, "finish_reason": choice.get("finish_reason") or "stop"},
    ]


def assembled(stream: bytes) -> Json:
    """The reply that a stream of events spells out."""
    choices: dict[int, Json] = {}
    usage = None
    for line in stream.splitlines():
        if not line.startswith(b"data:") or line[5:].strip() == b"[DONE]":
            continue
        chunk = json.loads(line[5:])
        usage = chunk.get("usage") or usage
        for step in chunk.get("choices") or ():
            message = choices.setdefault(step.get("index", 0), {"content": "", "tool_calls": []})
            delta, calls = step.get("delta") or {}, message["tool_calls"]
            message["content"] += delta.get("content") or ""
            for part in delta.get("tool_calls") or ():
                if part.get("index", len(calls)) >= len(calls):
                    calls.append({"id": part.get("id"), "function": {"arguments": ""}})
                function = calls[min(part.get("index", -1), len(calls) - 1)]["function"]
                function["arguments"] += (part.get("function") or {}).get("arguments") or ""
    return {"choices": [{"message": message} for message in choices.values()], "usage": usage}


def said_in(completion: Json) -> tuple[list[str], dict[str, str]]:
    """The text of each choice, and the arguments of each tool call by its id."""
    messages = [choice["message"] for choice in completion["choices"]]
    parts = (p for message in messages for p in _passages(message | {"role": "assistant"}))
    texts, arguments = [], {}
    for part in parts:
        if part.tool_call:
            arguments[part.tool_call] = part.text
        elif text := split_thinking(part.text, maybe_unfinished=False)[1].strip():
            texts.append(text)
    return texts, arguments


def fields_of(text: str) -> list[str]:
    """The strings in a JSON object, which a program may pass on one by one."""
    with suppress(ValueError):
        strings = re.findall(r'"(?:[^"\\]|\\.)*"', text) if text.startswith("{") else ()
        return [json.loads(string).strip() for string in strings]
    return []
