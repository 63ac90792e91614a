"""The OpenAI chat protocol, as vLLM, llama.cpp and hosted services speak it."""

import json
import math
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from statistics import fmean
from typing import Annotated, Final

from pydantic import AliasPath, BaseModel, Field, NonNegativeInt, OnErrorOmit, ValidationError

from e2cam.errors import describe_invalid
from e2cam.llm.backend import CallFailedError, TransientError
from e2cam.llm.calls import Completion, Request
from e2cam.llm.endpoint import Response
from e2cam.llm.thinking import split_thinking

_ON_WEIGHTS = ("root", "parent", "owned_by", "revision", "digest", "quantization", "size")
_SMALLEST_CONTEXT = 2000
OVERFLOW = re.compile(
    r"maximum (context|model|allowed|prompt) length|context.(length|limit|size|window)"
    r"|(prompt|input) is too long|input token count|too many (input )?tokens"
    r"|(input|prompt)\w*\W+(length|tokens)\b.*max_(new_|completion_)?tokens"
)
# Servers have their own words for why a reply ended. One that is none of these means "stop".
_REFUSED = re.compile(r"filter|(tool|function)_|safety|recitation|refus|block|prohibit|guardrail")
_BROKEN = re.compile(r"abort|error|cancel|fail|timeout|insufficient")
_CUT_OFF = re.compile(r"length|max_|limit|context|truncat|incomplete|repetition")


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


_Counts = dict[str, OnErrorOmit[NonNegativeInt]]  # an odd count must not cost a second call


def _at(key: str, *path: str | int) -> object:
    return Field(validation_alias=AliasPath(key, *path))


class _Completion(BaseModel):
    message: Annotated[_Message, _at("choices", 0, "message")]
    finish_reason: Annotated[str | None, _at("choices", 0, "finish_reason")] = None
    tokens: Annotated[
        list[OnErrorOmit[_Token]] | None, _at("choices", 0, "logprobs", "content")
    ] = None
    usage: _Counts | None = None
    read: Annotated[_Counts | None, _at("usage", "prompt_tokens_details")] = None
    written: Annotated[_Counts | None, _at("usage", "completion_tokens_details")] = None

    @property
    def hidden(self) -> int:
        return ((self.usage or {}) | (self.written or {})).get("reasoning_tokens", 0)

    def billed(self) -> tuple[int, int, int]:
        """The prompt's tokens, the reply's and the cached ones. All are 0 where it does not say."""
        usage = (self.read or {}) | (self.usage or {})
        prompt, reply = usage.get("prompt_tokens"), usage.get("completion_tokens")
        if not prompt or reply is None:
            return 0, 0, 0
        # Some servers leave thinking out of completion_tokens.
        reply += self.hidden if self.hidden > reply else 0
        cached = usage.get("cached_tokens") or usage.get("prompt_cache_hit_tokens", 0)
        return prompt, max(reply, usage.get("total_tokens", 0) - prompt), min(cached, prompt)

    def is_cut_off(self) -> bool:
        """Raises where the server broke off, since that reply is none at all."""
        if _BROKEN.search(reason := (self.finish_reason or "").lower()):
            raise TransientError(f"The reply ended with the reason {self.finish_reason!r}.")
        return bool(_CUT_OFF.search(reason))


def _completion(body: bytes) -> _Completion:
    try:
        return _Completion.model_validate_json(body)
    except ValidationError as error:
        raise TransientError(f"The reply was malformed: {describe_invalid(error)}.") from None


def verbatim_reply(body: bytes, adapted: tuple[str, ...] = ()) -> Completion:
    """For a program, which makes its own sense of tool calls, refusals and thoughts."""
    completion = _completion(body)
    ending: Final = "length" if completion.is_cut_off() else "stop"
    return Completion(body.decode(), ending, *completion.billed(), adapted=adapted)


def parse_reply(body: bytes, request: Request, adapted: tuple[str, ...] = ()) -> Completion:
    completion = _completion(body)
    message, reason = completion.message, (completion.finish_reason or "").lower()
    if message.refusal or _REFUSED.search(reason):
        raise CallFailedError("rejected", f"The model gave no answer: {message.refusal or reason}")
    (read, written, cached), text = completion.billed(), _text(message.content)
    is_full = reason != "stop" and written >= request.sampling.max_tokens
    cut_off = completion.is_cut_off() or is_full
    # vLLM shortens a reply to fit the context. A round length is a server's own limit on replies.
    is_short = written < request.sampling.max_tokens and written % 500 and written % 512
    if reason == "length" and is_short and read + written >= _SMALLEST_CONTEXT:
        raise CallFailedError(
            "overflow", f"A prompt of {read:,} tokens left room for only {written:,} of its reply."
        )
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
    return Completion(
        text=text,
        finish_reason="length" if cut_off else "stop",
        prompt_tokens=read,
        completion_tokens=written,
        cached_tokens=cached,
        reasoning=reasoning,
        logprob=fmean(token.logprob for token in completion.tokens) if completion.tokens else None,
        adapted=adapted,
    )


def _text(content: str | list[_Part] | None) -> str:
    return content if isinstance(content, str) else "".join(part.text for part in content or ())


def served_models(body: bytes) -> dict[str, dict[str, str]]:
    """By name, what the server's list says of each model's weights."""
    try:
        return {str(model["id"]): _weights(model) for model in json.loads(body)["data"]}
    except (ValueError, LookupError, TypeError):
        return {}


def _weights(model: dict[str, object]) -> dict[str, str]:
    meta = model.get("meta")  # llama.cpp's
    said = model | (meta if isinstance(meta, dict) else {})
    # Ollama gives the time at which it got the weights, and vLLM that of the question.
    keys = (*_ON_WEIGHTS, "created") if model.get("owned_by") == "library" else _ON_WEIGHTS
    return {key: str(said[key]) for key in keys if said.get(key)}


def reported_queue(metrics: bytes) -> tuple[float, float] | None:
    """The calls that vLLM runs, and those that wait in it, over all of its replicas."""
    running, waiting = (
        re.findall(rf"(?m)^vllm:num_requests_{state}(?:{{.*}})? (\d+)", metrics.decode("latin-1"))
        for state in ("running", "waiting")
    )
    return (sum(map(int, running)), sum(map(int, waiting))) if running and waiting else None


def find_error(response: Response) -> tuple[int, str] | None:
    """The status and message of a failure, which OpenRouter may report inside a 200 reply."""
    if (status := response.status) < 300 and b'"error"' not in response.body:
        return None
    text = response.body.decode(errors="replace")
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


def parse_retry_after(header: str) -> float | None:
    """Seconds to wait, from a number or an HTTP date."""
    with suppress(ValueError):
        return max(float(header), 0) if math.isfinite(float(header)) else None
    with suppress(ValueError):
        return max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
    return None
