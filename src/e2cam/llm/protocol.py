"""The OpenAI chat protocol, as vLLM, llama.cpp and hosted services speak it."""

import json
import math
import re
import time
from email.utils import parsedate_to_datetime
from statistics import fmean
from typing import Annotated

from pydantic import AliasPath, BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError

from e2cam.errors import describe_invalid
from e2cam.llm.backend import CallFailedError, TransientError
from e2cam.llm.calls import Reply, Request
from e2cam.llm.thinking import split_thinking

OVERFLOW = re.compile(
    r"maximum (context|model|allowed) length|context length is only|model's context length"
    r"|context_length_exceeded|exceed_context_size_error|prompt is too long|input token count"
)
_CUT_OFF = ("length", "model_length", "repetition")  # with the last, vLLM ends a reply that loops
_Count = NonNegativeInt | None


class _Part(BaseModel):
    text: str = ""
    thinking: "str | list[_Part]" = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class _Token(BaseModel):
    logprob: float


def _at(key: str, *path: str | int) -> object:
    return Field(validation_alias=AliasPath(key, *path))


class _Completion(BaseModel):
    message: Annotated[_Message, _at("choices", 0, "message")]
    finish_reason: Annotated[str | None, _at("choices", 0, "finish_reason")]
    tokens: Annotated[list[_Token] | None, _at("choices", 0, "logprobs", "content")] = None
    prompt_tokens: Annotated[PositiveInt, _at("usage", "prompt_tokens")]
    completion_tokens: Annotated[NonNegativeInt, _at("usage", "completion_tokens")]
    cached: Annotated[_Count, _at("usage", "prompt_tokens_details", "cached_tokens")] = None
    hidden: Annotated[_Count, _at("usage", "completion_tokens_details", "reasoning_tokens")] = None


def parse_reply(body: bytes, request: Request, adapted: tuple[str, ...] = ()) -> Reply:
    try:
        completion = _Completion.model_validate_json(body)
    except ValidationError as error:
        raise TransientError(f"The reply was malformed: {describe_invalid(error)}.") from None
    message, reason = completion.message, completion.finish_reason or ""
    if message.refusal or reason.startswith(("content_filter", "tool_calls")):
        raise CallFailedError("rejected", f"The model gave no answer: {message.refusal or reason}")
    if reason not in ("stop", "eos", *_CUT_OFF):
        raise TransientError(f"The reply ended with the reason {completion.finish_reason!r}.")

    cut_off, text = reason in _CUT_OFF, _text(message.content)
    parts = message.content if isinstance(message.content, list) else []
    reasoning = message.reasoning or message.reasoning_content
    if reasoning := reasoning or "".join(_text(part.thinking) for part in parts):
        text = text.lstrip("\n")
    else:
        unfinished = cut_off and request.sampling.thinking
        reasoning, text = split_thinking(text, maybe_unfinished=unfinished)
    if not reasoning and completion.hidden:
        reasoning = f"({completion.hidden} tokens, which the server withheld)"
    cut_off |= bool(reasoning) and not text.strip()  # some servers call that a stop
    if message.content is None and not cut_off:
        raise TransientError("The reply's content was null.")
    return Reply(
        text=text,
        finish_reason="length" if cut_off else "stop",
        prompt_tokens=completion.prompt_tokens,
        completion_tokens=completion.completion_tokens,
        cached_tokens=completion.cached or 0,
        reasoning=reasoning,
        logprob=fmean(token.logprob for token in completion.tokens) if completion.tokens else None,
        adapted=adapted,
    )


def _text(content: str | list[_Part] | None) -> str:
    return content if isinstance(content, str) else "".join(part.text for part in content or ())


def served_models(body: bytes) -> list[str]:
    try:
        return [str(model["id"]) for model in json.loads(body)["data"]]
    except (ValueError, LookupError, TypeError):
        return []


def find_error(status: int, body: bytes) -> tuple[int, str] | None:
    """The status and message of a failure, which OpenRouter may report inside a 200 reply."""
    if status < 300 and b'"error"' not in body:
        return None
    text = body.decode(errors="replace")
    try:
        data = json.loads(text)
    except ValueError:
        data = None
    match data:
        case {"choices": [{"error": error}]} | {"error": error} | [{"error": error}] if error:
            fields = error if isinstance(error, dict) else {"message": error}
        case _ if status < 300:
            return None
        case _:
            fields = data if isinstance(data, dict) else {}
    if status < 300:
        code = str(fields.get("code"))
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else 502
    return status, str(fields.get("message") or text)


def parse_retry_after(header: str | None) -> float | None:
    """Seconds to wait, from a number or an HTTP date."""
    if not header:
        return None
    try:
        seconds = float(header)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(header).timestamp() - time.time()
        except ValueError:
            return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None
