"""Serving: an OpenAI-style endpoint that prunes a program's calls as they come."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

from pydantic import Field

from e2cam.errors import E2camError
from e2cam.graph.budget import Adaptive
from e2cam.io.console import say
from e2cam.io.limits import is_serving
from e2cam.llm.server import Server
from e2cam.proxy.http import LOOPBACK, listening
from e2cam.proxy.service import Service
from e2cam.proxy.transcript import Gate, keeping
from e2cam.pruners.adaptive import AdaptiveStrategy
from e2cam.runtime.concurrency import rare_collections
from e2cam.runtime.models import AnyModel
from e2cam.runtime.runner import Runner
from e2cam.runtime.threads import computed
from e2cam.settings import UserPath
from e2cam.workflows.command import (
    USUAL_BUDGET,
    CommandSettings,
    PruningSettings,
    Result,
)
from e2cam.workflows.session import Session, SessionSettings

_GRACE = 30.0  # seconds for the calls in flight, when it is stopped


class ServeSettings(CommandSettings, PruningSettings):
    command = "serve"

    explainer: UserPath  # trained on labels of topology=program
    shadow: bool = False  # true: change nothing, and report what pruning would save
    llm: AnyModel
    backends: dict[str, AnyModel] = Field(default_factory=dict)  # the program's other models
    host: str = LOOPBACK  # any other address needs a key
    port: Annotated[int, Field(ge=0, le=65535)] = 8100
    key_env: str = "E2CAM_SERVE_KEY"  # the variable with the key that callers must send


def run(settings: ServeSettings) -> Result:
    async def until_stopped(url: str, _: Service) -> None:
        say(f"Serving. Set OPENAI_BASE_URL={url}/v1. The counts are at {url}/metrics")
        await asyncio.Future()

    with suppress(KeyboardInterrupt):
        serve(settings, until_stopped)
    return Result(settings.explainer)


def serve(settings: ServeSettings, meanwhile: Callable[[str, Service], Awaitable[None]]) -> None:
    """For as long as `meanwhile` takes."""
    key = os.getenv(settings.key_env, "").strip()
    if not key and settings.host not in (LOOPBACK, "localhost", "::1"):
        raise E2camError(f"This host needs a secret in {settings.key_env}, as callers' API key.")
    for llm in (settings.llm, *settings.backends.values()):
        if isinstance(llm, Server) and not isinstance(llm.base_url, str) and llm.base_url[1:]:
            raise E2camError("serve forwards to one URL for each model. Give a load balancer's.")
    calls = SessionSettings(llm=settings.llm, backends=settings.backends)
    session = Session(calls, (), stores_calls=False)
    (explainer,) = settings.explainers([settings.explainer])
    team = explainer.program.pinning(settings.keep)
    if not (team.program and team.program.frames):
        raise E2camError("No prompt held the question unchanged, so runs cannot be told apart.")
    cut = explainer.checked(settings.budget, session.use([team]))

    async def gate_of(question: str) -> Gate:
        if isinstance(cut, Adaptive):
            return AdaptiveStrategy(explainer, cut).gate(team, question, session.prices)
        (mask,) = await computed(explainer.prune, [team], [question], cut)
        return keeping(mask)

    async def work(runner: Runner) -> None:
        is_serving.set(True)
        for host in (runner, *runner.others.values()):
            await host.llm.endpoint()
        explainer.score([team], ["Ready?"], USUAL_BUDGET)  # no request should wait for the encoder
        service = Service(team, gate_of, runner, key, settings.shadow)
        async with listening(service.handle, settings.host, settings.port, _GRACE) as url:
            await meanwhile(url, service)

    # With torch loaded, a full collection stops every request for half a second.
    with session, rare_collections(2, 1000):
        session.run(None, 0, work)
