"""HTTP to one server: its credentials, proxy and certificates, and what a silence means."""

import asyncio
import json
import os
import re
import ssl
from base64 import b64encode
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from e2cam.errors import E2camError
from e2cam.llm.backend import CallFailedError, TransientError, UnreachableError
from e2cam.llm.redaction import without_credentials

if TYPE_CHECKING:
    import aiohttp

_CONNECT_TIMEOUT = 10.0
_MAX_MEGABYTES = 16
_SHORTEST_KEY = 8
_KEEP_ALIVE = 4.0  # vLLM closes a connection that has been idle for 5 seconds
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


class RefusedError(UnreachableError):
    """No connection can be made, and not for lack of time."""


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes
    retry_after: str = ""


def _after_login(malformed_url: str) -> str:
    """Its scheme may be missing, or its password may hold any character."""
    return without_credentials(re.sub(r"^(\w+://)?.*@", r"\1", malformed_url))


class Endpoint:
    def __init__(self, base_url: str, api_key: str | None) -> None:
        self._shown = without_credentials(base_url)
        if (url := _split(base_url)) is None:
            raise E2camError(
                f"llm.base_url={_after_login(base_url)} is not a URL like http://localhost:8000/v1."
            )
        key = (api_key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise E2camError(
                "The API key holds a line break or a non-ASCII character. Check the variable "
                "that llm.api_key_env names."
            )
        self.has_key = bool(key)
        address, path = url.netloc.rpartition("@")[2], url.path.rstrip("/")
        self._root, self._query = f"{url.scheme}://{address}{path}/", url.query
        self._proxy = _proxy_for(url._replace(netloc=address))
        self._secrets = [key] if key else []
        self._login = f"Bearer {key}" if key else ""
        if url.username or url.password:
            login = unquote(f"{url.username}:{url.password or ''}")
            token = b64encode(login.encode()).decode()
            self._secrets += [token, login]
            self._login = f"Basic {token}"
        parts = [url.password or url.username or "", *re.findall(r"=([^&]*)", url.query)]
        # Shorter ones are no keys, and would blot out parts of ordinary words and numbers.
        self._secrets += [unquote(part) for part in parts if len(part) >= _SHORTEST_KEY]
        self._headers = {
            "Authorization": self._login or "Bearer none",
            "Accept": "application/json",
            "Content-Type": "application/json",
            **{name: os.environ[v] for name, v in _ACCOUNT_HEADERS.items() if os.environ.get(v)},
        }
        port = url.port or {"http": 80, "https": 443}[url.scheme]
        host = "localhost" if url.hostname in _LOOPBACK else url.hostname
        self.place = self.quote(f"{url.scheme}://{host}:{port}{path}")  # in one spelling, no key

    def __str__(self) -> str:
        return self._shown

    def open(self) -> None:
        self._sending, self._session = asyncio.Lock(), self._connect()

    async def close(self) -> None:
        if hasattr(self, "_session"):
            await self._session.close()

    async def post(self, path: str, body: object) -> Response:
        try:
            data = json.dumps(body, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise CallFailedError("rejected", "The prompt is not valid Unicode.") from None
        # One call to a turn of the loop. Calls sent in a burst return in one, and then every slot
        # stands idle until the whole burst is read, again and again.
        async with self._sending:
            await asyncio.sleep(0)
        return await self._ask(self._session, "POST", path, data)

    async def get(self, path: str) -> Response:
        """On a connection of its own, so from any loop, and with no `open`."""
        try:
            async with self._connect() as session, asyncio.timeout(_CONNECT_TIMEOUT):
                return await self._ask(session, "GET", path, None)
        except (TimeoutError, CallFailedError):
            raise TransientError(f"{self} does not answer.") from None

    def relay(
        self, method: str, path: str, data: bytes, headers: Mapping[str, str]
    ) -> AbstractAsyncContextManager["aiohttp.ClientResponse"]:
        """Another's request, with our key if we have one. Its sender decides how long to wait."""
        sent = {k.title(): v for k, v in (*self._headers.items(), *headers.items())}
        sent |= {"Authorization": self._login} if self._login else {}
        return self._request(
            self._session, method, path, data=data, headers=sent, allow_redirects=False
        )

    def quote(self, text: str) -> str:
        """The server's words on one short line, without the key."""
        if self._query:
            text = text.replace(f"?{self._query}", "")
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        text = " ".join(text.split()).rstrip(".")
        return text if len(text) <= 400 else f"{text[:400]}…"

    def _connect(self) -> "aiohttp.ClientSession":
        import aiohttp  # slow to import, and other back ends never need it

        checks = _certificates() if self._root.startswith("https") else True
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE, ssl=checks),
            timeout=aiohttp.ClientTimeout(total=None, connect=_CONNECT_TIMEOUT),
        )

    async def _ask(
        self, session: "aiohttp.ClientSession", method: str, path: str, data: bytes | None
    ) -> Response:
        content = bytearray()
        async with self._request(session, method, path, data=data, headers=self._headers) as reply:
            async for chunk in reply.content.iter_any():
                content += chunk
                if len(content) > _MAX_MEGABYTES << 20:
                    raise CallFailedError(
                        "rejected",
                        f"{self} sent a reply of more than {_MAX_MEGABYTES} MB. "
                        "Check llm.base_url and llm.sampling.max_tokens.",
                    )
        return Response(reply.status, bytes(content), reply.headers.get("Retry-After", ""))

    @asynccontextmanager
    async def _request(
        self, session: "aiohttp.ClientSession", method: str, path: str, **options: Any
    ) -> AsyncIterator["aiohttp.ClientResponse"]:
        """The library's errors can quote the key, so none is chained to ours."""
        import aiohttp

        url = self._root + path
        if self._query:
            url += ("&" if "?" in path else "?") + self._query
        try:
            async with session.request(method, url, proxy=self._proxy, **options) as response:
                yield response
        except aiohttp.ConnectionTimeoutError:
            raise UnreachableError(f"Cannot connect to {self}: timed out.") from None
        except aiohttp.ClientConnectorError as error:
            where = " through the proxy" if self._proxy else ""
            detail = self.quote(str(error.os_error))
            raise RefusedError(f"Cannot connect to {self}{where}: {detail}.") from None
        except (aiohttp.ClientError, OSError) as error:
            # Where these are printed whole, they show the URL or the proxy with its credentials.
            if isinstance(error, aiohttp.ClientResponseError):
                detail = error.message
            else:
                detail = "" if isinstance(error, aiohttp.InvalidURL) else str(error)
            detail = self.quote(detail or type(error).__name__)
            raise TransientError(f"The connection to {self} broke: {detail}.") from None


def _split(url: str) -> SplitResult | None:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        return None
    return parts if is_valid else None


def _proxy_for(url: SplitResult) -> str | None:
    """Looked up once: aiohttp would do it in a thread, for every call."""
    # A cluster's HTTP_PROXY cannot reach this machine's loopback.
    if url.hostname in _LOOPBACK or proxy_bypass(url.netloc):
        return None
    proxies = getproxies()
    if not (proxy := proxies.get(url.scheme) or proxies.get("all")):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if _split(proxy) is None:
        raise E2camError(
            f"The proxy {_after_login(proxy)} is not an HTTP proxy's URL. Set "
            f"{url.scheme.upper()}_PROXY to one, or add {url.hostname} to NO_PROXY."
        )
    return proxy


def _certificates() -> ssl.SSLContext:
    """The system's, or those that SSL_CERT_FILE or SSL_CERT_DIR names."""
    file, folder = (os.environ.get(f"SSL_CERT_{kind}") or None for kind in ("FILE", "DIR"))
    try:
        return ssl.create_default_context(cafile=file, capath=folder)
    except OSError as error:
        raise E2camError(f"Cannot read SSL_CERT_FILE={file}: {error}. Check the path.") from None
