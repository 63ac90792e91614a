"""The back end for any OpenAI-compatible endpoint."""

import re
from contextlib import suppress

from e2cam.errors import E2camError
from e2cam.llm import protocol
from e2cam.llm.backend import Backend, BusyError, CallFailedError, TransientError
from e2cam.llm.calls import Message, Reply, Request, Sampling
from e2cam.llm.dialect import EXTENSIONS, Dialect
from e2cam.llm.endpoint import CONNECT_TIMEOUT, Endpoint, RefusedError, Response

_UNKNOWN_MODEL = re.compile(r"model_not_found|(invalid|unknown) model|model .* does not exist")
_STRUCTURED = re.compile(r"response.format|schema|structured.output|grammar")
_SHARED_SETTING = re.compile(
    r"\b(temperature|top_p|top_k|min_p|max_tokens|max_completion_tokens|seed|chat template)\b"
)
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
        body = self._dialect.body(request.model or self.model, request)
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
        if response.status >= 300:
            raise await self._explain_status(response, request)
        return protocol.parse_reply(response.body, request)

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
        """Ask for one token, which is neither counted nor stored."""
        with suppress(CallFailedError):
            await self.complete(_SMALLEST_CALL)

    async def is_answering(self) -> bool:
        try:
            await self.try_a_call()
        except TransientError:
            return False
        return True

    async def _explain_status(self, response: Response, request: Request) -> Exception:
        status, text = response.status, response.body.decode(errors="replace").lower()
        if status in (401, 403):
            problem = "refused the API key" if self._endpoint.has_key else "needs an API key"
            return E2camError(
                f"{self.url} {problem} (HTTP {status}). Put the right one in the "
                "environment variable that llm.api_key_env names (OPENAI_API_KEY by default)."
            )
        detail = self._endpoint.quote(protocol.error_message(response.body))
        said = f"{self.url} answered HTTP {status}: {detail}."
        if protocol.is_overflow(text):  # before the status, since older llama.cpp sends a 500
            return CallFailedError("overflow", f"The prompt does not fit the context: {detail}.")
        if status == 402 or "insufficient_quota" in text:
            return E2camError(f"{said} Check the account's credit.")
        # A plain 500 stays a passing fault: vLLM sends one when a single reply leaves its grammar.
        refused = status in (400, 422, 501)
        if refused and request.schema is not None and _STRUCTURED.search(detail.lower()):
            return E2camError(
                f"{said} This job needs replies that follow a JSON Schema (response_format). Use "
                "a server and a model that support it, such as llm=vllm, or use llm=local."
            )
        if status in (408, 409, 429) or status >= 500:
            kind = BusyError if status == 429 else TransientError
            return kind(said, protocol.parse_retry_after(response.retry_after))
        if status in (404, 405) or _UNKNOWN_MODEL.search(text):
            return await self._explain_not_found(said, request)
        if any(name in text for name in EXTENSIONS):
            return E2camError(
                f"{said} If it takes only OpenAI's own settings, set llm.extensions=false."
            )
        if _SHARED_SETTING.search(detail.lower()):
            return E2camError(
                f"{said} Check {_source(request)} and the settings under llm.sampling."
            )
        return CallFailedError("rejected", said)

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
