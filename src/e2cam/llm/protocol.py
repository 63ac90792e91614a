"""The OpenAI chat protocol, as vLLM, llama.cpp and hosted services speak it."""

import json
import math
import time
from email.utils import parsedate_to_datetime
from statistics import fmean
from typing import Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError

from e2cam.errors import describe_invalid
from e2cam.llm.backend import CallFailedError, TransientError
from e2cam.llm.calls import Reply, Request
from e2cam.llm.thinking import split_thinking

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


class _Token(BaseModel):
    logprob: float


class _Logprobs(BaseModel):
    content: list[_Token] | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None
    logprobs: _Logprobs | None = None


class _PromptDetails(BaseModel):
    cached_tokens: NonNegativeInt | None = None


class _Usage(BaseModel):
    prompt_tokens: PositiveInt
    completion_tokens: NonNegativeInt
    prompt_tokens_details: _PromptDetails | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage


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
    tokens = choice.logprobs and choice.logprobs.content
    return Reply(
        text=text,
        finish_reason=finish_reason,
        prompt_tokens=usage.prompt_tokens,
        completion_tokens=usage.completion_tokens,
        cached_tokens=details.cached_tokens or 0,
        reasoning=reasoning,
        logprob=fmean(token.logprob for token in tokens) if tokens else None,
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
