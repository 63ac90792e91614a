"""The back end for any OpenAI-compatible endpoint."""

import logging
import re
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from e2cam.errors import E2camError
from e2cam.llm import protocol
from e2cam.llm.backend import Backend, CallFailedError, TransientError, UnreachableError
from e2cam.llm.calls import Reply, Request

if TYPE_CHECKING:
    import openai

_CONNECT_TIMEOUT = 10.0
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_UNKNOWN_MODEL = re.compile(r"model_not_found|(invalid|unknown) model|model .* does not exist")
_STRUCTURED = re.compile(r"response.format|schema|structured.output|grammar")
_SHARED_SETTING = re.compile(
    r"\b(temperature|top_p|top_k|min_p|max_tokens|max_completion_tokens|seed|chat template)\b"
)


class ServerBackend(Backend):
    def __init__(
        self,
        base_url: str,
        model: str,
        *,
        api_key: str | None,
        concurrency: int = 64,
        timeout: float = 600.0,
        extensions: bool = True,
    ) -> None:
        self._model = model
        # Without the extensions the server picks its own thinking mode, so the replies differ.
        self.identity = model if extensions else f"{model}#no-extensions"
        self.concurrency = concurrency
        self._base_url = base_url
        self._shown_url = re.sub(r"(?<=//)[^/]*@|\?.*", "", base_url)  # without credentials
        self._api_key = (api_key or "").strip()
        self._timeout = timeout
        self._extensions = extensions
        self._client: openai.AsyncOpenAI | None = None
        self._reached = False
        self._host = self._parse_host()
        if timeout <= 0:
            raise E2camError(f"llm.timeout must be above 0 seconds, not {timeout}.")
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise E2camError(
                "The API key holds a line break or a non-ASCII character. Check the variable "
                "that llm.api_key_env names."
            )

    async def start(self) -> None:
        import openai  # slow to import, and a rerun from the store never needs it

        for name in ("httpx", "httpx2"):  # these log a line for every request, with its URL
            logging.getLogger(name).setLevel(logging.WARNING)
        self._client = openai.AsyncOpenAI(
            base_url=self._base_url,
            api_key=self._api_key or "none",  # or else the library would read OPENAI_API_KEY
            max_retries=0,
            timeout=openai.Timeout(self._timeout, connect=_CONNECT_TIMEOUT),
            # A cluster's HTTP_PROXY cannot reach this machine's loopback.
            http_client=openai.DefaultAsyncHttpxClient(trust_env=self._host not in _LOOPBACK),
        )

    async def close(self) -> None:
        if self._client is not None:
            await self._client.close()

    async def complete(self, request: Request) -> Reply:
        import openai

        assert self._client is not None, "start() comes first"
        body = protocol.request_body(self._model, request, extensions=self._extensions)
        # The library's errors can quote the key, so none is chained to ours.
        try:
            # Raw bytes, since the library's own parsing lets missing fields through.
            raw = await self._client.post("/chat/completions", body=body, cast_to=bytes)
        except openai.APIStatusError as error:
            self._reached = True
            raise await self._explain_status(self._client, error, request) from None
        except openai.APIConnectionError as error:
            raise self._explain_silence(error.__cause__ or error) from None
        except UnicodeEncodeError:
            raise CallFailedError("rejected", "The prompt is not valid Unicode.") from None
        self._reached = True
        return protocol.parse_reply(raw, request)

    def _parse_host(self) -> str:
        try:
            url = urlsplit(self._base_url)
            if url.scheme in ("http", "https") and url.hostname and url.port != 0:
                return url.hostname
        except ValueError:
            pass
        raise E2camError(
            f"llm.base_url={self._shown_url} is not a URL like http://localhost:8000/v1."
        )

    def _explain_silence(self, cause: BaseException) -> Exception:
        # By name, since the HTTP library under openai differs between its releases.
        kind = type(cause).__name__
        detail = self._quote(str(cause) or kind)
        if kind in ("ConnectError", "ConnectTimeout"):
            problem = f"Cannot connect to {self._shown_url}: {detail}."
            if self._reached or kind == "ConnectTimeout":
                return UnreachableError(problem)
            return E2camError(f"{problem} Start the server, or correct llm.base_url.")
        self._reached = True
        if "Timeout" in kind:
            return TransientError(
                f"{self._shown_url} sent nothing for {self._timeout:g} seconds (llm.timeout)."
            )
        return TransientError(f"The connection to {self._shown_url} broke: {detail}.")

    async def _explain_status(
        self, client: "openai.AsyncOpenAI", error: "openai.APIStatusError", request: Request
    ) -> Exception:
        status, text = error.status_code, error.response.text.lower()
        if status in (401, 403):
            problem = "refused the API key" if self._api_key else "needs an API key"
            return E2camError(
                f"{self._shown_url} {problem} (HTTP {status}). Put the right one in the "
                "environment variable that llm.api_key_env names (OPENAI_API_KEY by default)."
            )
        message = error.body.get("message") if isinstance(error.body, dict) else None
        detail = self._quote(str(message or error.response.text))
        said = f"{self._shown_url} answered HTTP {status}: {detail}."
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
            header = error.response.headers.get("retry-after")
            return TransientError(said, protocol.parse_retry_after(header))
        if status in (404, 405) or _UNKNOWN_MODEL.search(text):
            return await self._explain_not_found(client, said)
        if self._extensions and any(name in text for name in protocol.EXTENSIONS):
            return E2camError(
                f"{said} If it takes only OpenAI's own settings, set llm.extensions=false."
            )
        if _SHARED_SETTING.search(detail.lower()):
            return E2camError(f"{said} Check llm.model and the settings under llm.sampling.")
        return CallFailedError("rejected", said)

    async def _explain_not_found(self, client: "openai.AsyncOpenAI", said: str) -> E2camError:
        import openai

        try:
            page = await client.models.list(timeout=_CONNECT_TIMEOUT)
            served = [model.id for model in page.data]
        except (openai.OpenAIError, AttributeError, TypeError, ValueError):
            served = []
        if not served or self._model in served:
            return E2camError(f"{said} Check llm.model, and llm.base_url, which often ends in /v1.")
        return E2camError(
            f"{self._shown_url} does not serve {self._model!r}. Set llm.model to one of: "
            f"{self._quote(', '.join(map(str, served)))}."
        )

    def _quote(self, text: str) -> str:
        """The server's words on one short line, without the key."""
        if self._api_key:
            text = text.replace(self._api_key, "[key]")
        text = " ".join(text.split()).rstrip(".")
        return text if len(text) <= 400 else f"{text[:400]}…"
