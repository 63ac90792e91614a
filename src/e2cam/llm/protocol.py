"""The OpenAI chat protocol, as vLLM, llama.cpp and hosted services speak it."""

import json
import math
import time
from email.utils import parsedate_to_datetime
from typing import Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError

from e2cam.errors import describe_invalid
from e2cam.llm.backend import CallFailedError, TransientError
from e2cam.llm.calls import Reply, Request
from e2cam.llm.thinking import split_thinking

EXTENSIONS = ("top_k", "min_p", "chat_template_kwargs")

_OVERFLOW_SIGNS = (
    "maximum context length",
    "maximum model length",
    "context length is only",
    "context_length_exceeded",
    "exceed_context_size_error",
)
_FINISH_REASONS: dict[str | None, Literal["stop", "length"]] = {
    "stop": "stop",
    "eos": "stop",
    "length": "length",
    "repetition": "length",  # vLLM ended a reply that was looping, so it is unfinished too
}


class _Message(BaseModel):
    content: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None


class _PromptDetails(BaseModel):
    cached_tokens: NonNegativeInt | None = None


class _Usage(BaseModel):
    prompt_tokens: PositiveInt
    completion_tokens: NonNegativeInt
    prompt_tokens_details: _PromptDetails | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage


def request_body(model: str, request: Request, *, extensions: bool) -> dict[str, object]:
    """Every setting is sent, since Qwen3 fills omitted ones with its thinking-mode defaults."""
    sampling = request.sampling
    body: dict[str, object] = {
        "model": model,
        "messages": [{"role": m.role, "content": m.content} for m in request.messages],
        "seed": request.seed,
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "max_tokens": sampling.max_tokens,
    }
    if request.schema is not None:
        described = {"name": "reply", "strict": True, "schema": json.loads(request.schema)}
        body["response_format"] = {"type": "json_schema", "json_schema": described}
    if extensions:
        body["top_k"] = sampling.top_k
        body["min_p"] = sampling.min_p
        body["chat_template_kwargs"] = {"enable_thinking": sampling.thinking}
    return body


def parse_reply(body: bytes, request: Request) -> Reply:
    try:
        completion = _Completion.model_validate_json(body)
    except ValidationError as error:
        raise TransientError(f"The reply was malformed: {describe_invalid(error)}.") from None
    choice, usage = completion.choices[0], completion.usage
    finish_reason = _FINISH_REASONS.get(choice.finish_reason)
    if finish_reason is None:
        problem = f"The reply ended with the reason {choice.finish_reason!r}."
        if choice.finish_reason in ("content_filter", "tool_calls"):
            raise CallFailedError("rejected", problem)
        raise TransientError(problem)

    cut_off = finish_reason == "length"
    text = choice.message.content
    reasoning = choice.message.reasoning or choice.message.reasoning_content
    if reasoning:
        text = (text or "").lstrip("\n")
    elif text is None and not cut_off:
        raise TransientError("The reply's content was null.")
    else:
        reasoning, text = split_thinking(
            text or "", maybe_unfinished=cut_off and request.sampling.thinking
        )
    details = usage.prompt_tokens_details or _PromptDetails()
    return Reply(
        text=text,
        finish_reason=finish_reason,
        prompt_tokens=usage.prompt_tokens,
        completion_tokens=usage.completion_tokens,
        cached_tokens=details.cached_tokens or 0,
        reasoning=reasoning,
    )


def served_models(body: bytes) -> list[str]:
    try:
        return [str(model["id"]) for model in json.loads(body)["data"]]
    except (ValueError, LookupError, TypeError):
        return []


def error_message(body: bytes) -> str:
    """The message within an error's body, or else all of it."""
    text = body.decode(errors="replace")
    try:
        data = json.loads(text)
        return str(data.get("error", data)["message"] or text)
    except (ValueError, LookupError, TypeError, AttributeError):
        return text


def is_overflow(error_body: str) -> bool:
    return any(sign in error_body.lower() for sign in _OVERFLOW_SIGNS)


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
