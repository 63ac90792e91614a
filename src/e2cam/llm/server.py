"""The back end for any OpenAI-compatible endpoint."""

import re
from contextlib import suppress

from e2cam.errors import E2camError
from e2cam.llm import protocol
from e2cam.llm.backend import Backend, BusyError, CallFailedError, TransientError
from e2cam.llm.calls import Message, Reply, Request, Sampling
from e2cam.llm.cap import current_cap
from e2cam.llm.dialect import Dialect, named_parameter
from e2cam.llm.endpoint import CONNECT_TIMEOUT, Endpoint, RefusedError, Response

_UNKNOWN_MODEL = re.compile(r"model_not_found|(invalid|unknown) model|model .* does not exist")
_STRUCTURED = re.compile(r"response.format|schema|structured.output|grammar")
_MODERATION = re.compile(r"moderation|flagged|guardrail|content.(policy|filter|management)")
_SMALLEST_CALL = Request((Message("user", "Hi"),), Sampling(max_tokens=1), seed=0)


class ServerBackend(Backend):
    def __init__(
        self,
        base_url: str,
        model: str,
        *,
        api_key: str | None,
        concurrency: int = 64,
        timeout: float = 600.0,
        dialect: Dialect | None = None,
    ) -> None:
        self._dialect = dialect or Dialect()
        self.model, self.identity = model, model + self._dialect.suffix
        self.concurrency = concurrency
        self._endpoint = Endpoint(base_url, api_key)
        self.url = self._endpoint.shown_url
        self._timeout = timeout
        self._worth_waiting_for = False
        if timeout <= 0:
            raise E2camError(f"llm.timeout must be above 0 seconds, not {timeout}.")

    async def start(self) -> None:
        self._endpoint.open()

    async def close(self) -> None:
        await self._endpoint.close()

    async def complete(self, request: Request) -> Reply:
        model = request.model or self.model
        while True:  # each further turn has changed a parameter for good
            body, adapted = self._dialect.body(model, request), self._dialect.adaptations(model)
            response = await self._post(body)
            if error := protocol.find_error(response.status, response.body):
                await self._adapt_or_raise(*error, response, request, body)
                continue
            reply = protocol.parse_reply(response.body, request, adapted)
            ignored_switch = reply.reasoning and not request.sampling.thinking
            is_ollama = ignored_switch and b'"fp_ollama"' in response.body
            if not (is_ollama and self._dialect.stop_thinking(model, body)):
                return reply
            current_cap.get().charge()

    async def _post(self, body: object) -> Response:
        try:
            response = await self._endpoint.request("chat/completions", body, self._timeout)
        except RefusedError as error:
            if self._worth_waiting_for:
                raise
            raise E2camError(f"{error} Start the server, or correct llm.base_url.") from None
        except TransientError:
            self._worth_waiting_for = True
            raise
        self._worth_waiting_for = True
        return response

    async def probe(self) -> Response:
        """Ask for the list of models. Raises TransientError where the server is down."""
        self._worth_waiting_for = True  # whoever probes expects that it may be down for a while
        try:
            response = await self._endpoint.request("models", None, CONNECT_TIMEOUT)
        except CallFailedError as error:
            raise TransientError(str(error)) from None
        if response.status >= 500 and response.status != 501:
            raise TransientError(f"{self.url} answered HTTP {response.status}.")
        return response

    async def check(self) -> None:
        """Probe, and raise E2camError for a wrong key, path or model."""
        # The list proves nothing amiss: some keys may not read it, and some servers take any name.
        if self.model not in protocol.served_models((await self.probe()).body):
            with suppress(TransientError):
                await self.try_a_call()

    async def try_a_call(self) -> None:
        """Ask for one token, which counts only against max_calls, and is not stored."""
        with suppress(CallFailedError):
            current_cap.get().charge()
            await self.complete(_SMALLEST_CALL)

    async def is_answering(self) -> bool:
        try:
            await self.try_a_call()
        except TransientError:
            return False
        return True

    async def _adapt_or_raise(
        self,
        status: int,
        message: str,
        response: Response,
        request: Request,
        sent: dict[str, object],
    ) -> None:
        text, detail = response.body.decode(errors="replace").lower(), self._endpoint.quote(message)
        said = f"{self.url} answered HTTP {status}: {detail}."
        if status in (400, 403) and _MODERATION.search(text):  # first, since it quotes the prompt
            raise CallFailedError("rejected", said)
        if protocol.OVERFLOW.search(text):  # before the status, since older llama.cpp sends a 500
            raise CallFailedError("overflow", f"The prompt does not fit the context: {detail}.")
        # OpenAI refuses logprobs with a 403.
        if status in (400, 403, 422) and self._dialect.adapt(str(sent["model"]), sent, message):
            return
        if status in (401, 403):
            problem = "refused the API key" if self._endpoint.has_key else "needs an API key"
            raise E2camError(
                f"{self.url} {problem} (HTTP {status}). Put the right one in the "
                "environment variable that llm.api_key_env names (OPENAI_API_KEY by default)."
            )
        if status == 402 or "insufficient_quota" in text:
            raise E2camError(f"{said} Check the account's credit.")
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
        if named_parameter(message, sent) or "chat template" in text:
            raise E2camError(
                f"{said} Check {_source(request)}, llm.sampling and llm.extra_body. To leave a "
                "parameter out, set llm.omit=[NAME], or llm.extensions=false for all that are not "
                "OpenAI's own."
            )
        raise CallFailedError("rejected", said)

    async def _explain_not_found(self, said: str, request: Request) -> E2camError:
        model, source = request.model or self.model, _source(request)
        try:
            served = protocol.served_models((await self.probe()).body)
        except TransientError:
            served = []
        if not served or model in served:
            return E2camError(f"{said} Check {source}, and llm.base_url, which often ends in /v1.")
        return E2camError(
            f"{self.url} does not serve {model!r}. Set {source} to one of: "
            f"{self._endpoint.quote(', '.join(served))}."
        )


def _source(request: Request) -> str:
    return "llm.model" if request.model is None else f"the agent's model ({request.model})"
