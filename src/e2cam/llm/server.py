"""`llm=server`: any OpenAI-compatible endpoint."""

import asyncio
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from e2cam.errors import E2camError
from e2cam.llm import protocol
from e2cam.llm.backend import (
    Backend,
    BusyError,
    CallFailedError,
    Model,
    TimedOutError,
    TransientError,
)
from e2cam.llm.calls import ChatMessage, Completion, Request, Sampling, VerbatimRequest
from e2cam.llm.dialect import Dialect, named_parameter
from e2cam.llm.endpoint import Endpoint, RefusedError, Response
from e2cam.llm.origins import Origin
from e2cam.llm.redaction import without_credentials
from e2cam.llm.server_group import ServerGroup
from e2cam.llm.window import FIRST_SIZE, Window
from e2cam.settings import Count, checked

_UNKNOWN_MODEL = re.compile(r"model_not_found|(invalid|unknown) model|model .* does not exist")
_STRUCTURED = re.compile(r"response.format|schema|structured.output|grammar")
_MODERATION = re.compile(r"moderation|flagged|guardrail|content.(policy|filter|management)")
# Rate limits also speak of quotas and billing, and they pass.
_NO_CREDIT = re.compile(
    r"insufficient.(\w+.)?(quota|balance|credit|fund)|(budget|credits?).(has been |is |are )?"
    r"(exceeded|exhausted|depleted)|exceeded.?budget|(credit|account) balance|(out of|no) credit"
    r"|(spend|spending|billing.hard).limit|arrearage"
)
_REFUSED_TASKS = 3  # in a row, after which a call that cannot be at fault tests the server
_SMALLEST_CONTEXT = 500
_PADDING = 32  # words
_POLL = 0.5
_GREETING = Request((ChatMessage("user", "Hi"),), Sampling(max_tokens=1), seed=0)
Seconds = Annotated[float, Field(gt=0)]
Words = Annotated[
    Sequence[str], BeforeValidator(lambda v: shlex.split(v) if isinstance(v, str) else v or ())
]


@checked
class Served(Model):
    """A model behind OpenAI's API."""

    _: KW_ONLY
    concurrency: Count | None = None  # the most calls at once, for each server; null: as it reports
    timeout: Seconds = 600.0  # seconds for one whole reply, once the calls ahead are answered
    omit: Words = ()  # parameters not to send, as in [seed,top_p]
    # More to send, as in {reasoning_effort:none}.
    extra_body: Mapping[str, object] | None = field(default=None, repr=False)
    logprobs: bool = False  # true: keep each new reply's mean token log-probability


@checked
class Server(Served):
    """Any OpenAI-compatible endpoint, or several that serve one model."""

    name = "server"

    base_url: str | Sequence[str] = field(repr=False)  # or several, as in [URL,URL]
    model: str
    _: KW_ONLY
    api_key_env: str = "OPENAI_API_KEY"  # the variable that holds the key
    extensions: bool = True  # false: send no top_k, min_p or thinking switch

    def _backend(self, tasks: Sequence[Any], log_dir: Path) -> Backend:
        if self.sampling_beside().thinking and not self.extensions:
            raise E2camError("The thinking switch is an extension. Set llm.extensions=true.")
        dialect = Dialect(self, self.extensions)  # shared, so what one server refuses is said once
        urls = [self.base_url] if isinstance(self.base_url, str) else self.base_url or [""]
        key = os.environ.get(self.api_key_env)
        servers = [ServerBackend(self, self.model, Endpoint(url, key), dialect) for url in urls]
        return servers[0] if len(servers) == 1 else ServerGroup(servers)


class ServerBackend(Backend):
    has_origins = True
    slots: Window
    endpoint: Endpoint

    def __init__(self, options: Served, model: str, endpoint: Endpoint, dialect: Dialect) -> None:
        self.model, self.identity = model, model + dialect.suffix
        self.concurrency = options.concurrency or FIRST_SIZE
        self.slots = Window(self.concurrency, options.timeout)
        self._options, self.endpoint, self._dialect = options, endpoint, dialect
        self._following: asyncio.Task[None] | None = None
        self.is_expected = False  # a refused connection may pass, and is no mistyped URL
        self._has_failed = False
        self._refused: set[str] = set()  # tasks, since the last reply

    async def start(self) -> None:
        self.endpoint.open()
        if self._options.concurrency is None:
            self._following = asyncio.create_task(self._follow_queue())

    async def close(self) -> None:
        if self._following:
            self._following.cancel()
            await asyncio.wait([self._following])
        await self.endpoint.close()

    async def _follow_queue(self) -> None:
        while True:
            await asyncio.sleep(_POLL)
            if self.slots.holds_back:
                with suppress(TransientError):
                    metrics = await self.endpoint.get("../metrics")
                    if queue := protocol.reported_queue(metrics.body):
                        self.slots.follow(*queue)
                    elif metrics.status < 500:
                        return  # it reports none

    async def models(self) -> dict[str, dict[str, str]]:
        """What it lists, if anything. Raises TransientError where the server is down."""
        response = await self.endpoint.get("models")
        if response.status >= 500 and response.status != 501:
            raise TransientError(f"{self.endpoint} answered HTTP {response.status}.")
        return protocol.served_models(response.body)

    async def origins(self, model: str | None) -> list[Origin]:
        endpoint, served = self.endpoint, {}
        try:
            served = await self.models()
        except TransientError:
            if not self.epoch:
                self._has_failed = True
                return [Origin(endpoint.place, None)]
        name = model or self.model
        # Ollama lists a name with its default tag, and llama.cpp answers to any name.
        said = served.get(name, served.get(f"{name}:latest"))
        if said is None and len(served) == 1:
            ((only, said),) = served.items()
            said = {"root": only} | said if said.get("owned_by") == "llamacpp" else {}
        weights = {key: endpoint.quote(without_credentials(v)) for key, v in (said or {}).items()}
        return [Origin(endpoint.place, weights)]

    async def complete(self, request: Request) -> Completion:
        model = request.model or self.model
        while True:  # each further turn has changed a parameter for good
            body, adapted = self._dialect.body(model, request), self._dialect.adaptations(model)
            response = await self._post(body)
            if error := protocol.find_error(response):
                await self._adapt_or_raise(error, response, request, body)
                continue
            self._refused.clear()
            if isinstance(request, VerbatimRequest):
                return protocol.verbatim_reply(response.body, adapted)
            reply = protocol.parse_reply(response.body, request, adapted)
            is_ollama = b'"fp_ollama"' in response.body
            ignored_switch = reply.reasoning and not request.sampling.thinking
            if is_ollama and ignored_switch and self._dialect.stop_thinking(model, body):
                self.cap.charge()
                continue
            if await self._was_truncated(request, reply.prompt_tokens, is_ollama):
                raise CallFailedError(
                    "overflow",
                    f"{self.endpoint} truncated the prompt to {reply.prompt_tokens:,} tokens. "
                    "Ollama's context is set by OLLAMA_CONTEXT_LENGTH, or by a model's num_ctx.",
                )
            return reply

    async def _was_truncated(self, request: Request, tokens: int, is_ollama: bool) -> bool:
        """Ollama drops what does not fit, with no error, and a gateway may hide that it is Ollama.

        A doubtful count is tested by a longer prompt, whose count must then be higher.
        """
        if tokens < _SMALLEST_CONTEXT:
            return False
        is_too_few = tokens < sum(len(message.content.split()) for message in request.messages)
        if is_too_few and is_ollama:
            return True
        is_round = min((tokens + 1) % 512, (tokens + 1) % 500) <= 6  # as contexts are
        if not (is_too_few or (is_ollama and is_round)):
            return False
        *earlier, last = request.messages
        longer = (*earlier, replace(last, content=last.content + " x" * _PADDING))
        response = await self._ask_for_a_token(longer, request.model or self.model)
        if protocol.find_error(response):
            return is_ollama
        counted = protocol.parse_reply(response.body, request).prompt_tokens
        return abs(counted - tokens) < _PADDING / 2

    async def _ask_for_a_token(self, messages: tuple[ChatMessage, ...], model: str) -> Response:
        self.cap.charge()
        return await self._post(self._dialect.body(model, replace(_GREETING, messages=messages)))

    async def _post(self, body: object) -> Response:
        try:
            response = await self.slots.timed(self.endpoint.post("chat/completions", body))
        except RefusedError as error:
            self._has_failed = True
            if self.is_expected:
                raise
            raise E2camError(f"{error} Start the server, or correct llm.base_url.") from None
        except (TransientError, TimeoutError) as error:
            self.is_expected = self._has_failed = True
            if isinstance(error, TransientError):
                raise
            waited = f"{self._options.timeout:g} seconds (llm.timeout)"
            raise TimedOutError(f"{self.endpoint} sent no whole reply in {waited}.") from None
        self.is_expected = True
        if response.status >= 500:
            self._has_failed = True
        elif self._has_failed:
            self.epoch, self._has_failed = self.epoch + 1, False
        return response

    async def is_answering(self) -> bool:
        """Asks for one token, which counts only against max_calls, and is not stored."""
        try:
            with suppress(CallFailedError):
                self.cap.charge()
                await self.complete(_GREETING)
        except TransientError:
            return False
        return True

    async def _adapt_or_raise(
        self, error: tuple[int, str], response: Response, request: Request, sent: dict[str, object]
    ) -> None:
        (status, message), model = error, request.model or self.model
        text, detail = response.body.decode(errors="replace").lower(), self.endpoint.quote(message)
        said = f"{self.endpoint} answered HTTP {status}: {detail}."
        if status in (400, 403) and _MODERATION.search(text):  # first, since it quotes the prompt
            raise CallFailedError("rejected", said)
        if status == 402 or _NO_CREDIT.search(text):
            raise E2camError(f"{said} Check the account's credit.")
        # Older llama.cpp sends a 500.
        if status == 413 or (status != 429 and protocol.OVERFLOW.search(text)):
            raise CallFailedError("overflow", f"The prompt does not fit the context: {detail}.")
        # OpenAI refuses logprobs with a 403.
        can_adapt = status in (400, 403, 422) and self._dialect.adapt(model, sent, message)
        if can_adapt and self._dialect.body(model, request) != sent:
            return
        if status in (401, 403):
            problem = "refused the API key" if self.endpoint.has_key else "needs an API key"
            raise E2camError(
                f"{self.endpoint} {problem} (HTTP {status}). Put the right one in the "
                "environment variable that llm.api_key_env names (OPENAI_API_KEY by default)."
            )
        # A plain 500 stays a passing fault: vLLM sends one when a single reply leaves its grammar.
        if status in (400, 422, 501) and request.schema and _STRUCTURED.search(detail.lower()):
            raise E2camError(
                f"{said} This job needs replies that follow a JSON Schema (response_format). Use "
                "a server and a model that support it, such as llm=vllm, or use llm=local."
            )
        if status in (408, 409, 429) or status >= 500:
            kind = BusyError if status == 429 else TransientError
            raise kind(said, protocol.parse_retry_after(response.retry_after))
        if status in (404, 405) or _UNKNOWN_MODEL.search(text):
            raise await self._explain_not_found(said, request)
        blames = named_parameter(message, sent) or re.search("chat template|enable_thinking", text)
        if blames and not isinstance(request, VerbatimRequest):
            raise E2camError(
                f"{said} Check {_source(request)}, llm.sampling and llm.extra_body. To leave a "
                "parameter out, set llm.omit=[NAME], or llm.extensions=false for all that are not "
                "OpenAI's own."
            )
        self._refused.add(request.affinity)
        if len(self._refused) >= _REFUSED_TASKS:
            self._refused.clear()
            if (await self._ask_for_a_token(_GREETING.messages, model)).status == status:
                raise E2camError(
                    f"{said} It refuses even a greeting, so no task is at fault. Check the "
                    "account's credit, and whether the server needs something in llm.extra_body."
                )
        raise CallFailedError("rejected", said)

    async def _explain_not_found(self, said: str, request: Request) -> E2camError:
        model, source = request.model or self.model, _source(request)
        served = {}
        with suppress(TransientError):
            served = await self.models()
        if not served or model in served:
            return E2camError(f"{said} Check {source}, and llm.base_url, which often ends in /v1.")
        return E2camError(
            f"{self.endpoint} does not serve {model!r}. Set {source} to one of: "
            f"{self.endpoint.quote(', '.join(served))}."
        )


def _source(request: Request) -> str:
    return "llm.model" if request.model is None else f"the agent's model ({request.model})"
