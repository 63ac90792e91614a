"""What does `e2cam serve` add to a call, and do 200 programs at once mix or fill its memory?"""

import asyncio
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import psutil
import torch
from aiohttp import ClientSession, TCPConnector

import e2cam
from e2cam.experiments.studies.paced_server import MODEL, paced_server
from e2cam.simulation.synthetic import synthetic_tasks
from e2cam.workflows.serve import ServeSettings, serve

_AGENTS, _AT_ONCE, _SAMPLES = 5, 200, 6


class FreeEncoder:
    """So that no time goes to embedding."""

    def embed(self, texts: Sequence[str]) -> torch.Tensor:
        return torch.eye(384)[[len(text) % 384 for text in texts]]


async def _run(http: ClientSession, url: str, question: str, role: str) -> tuple[str, list[float]]:
    """Each agent reads all before it, and the last does not see the question.

    A reply is a digest of its request, so the last one shows any change along the way.
    """
    said, seconds = list[str](), []
    for agent in range(1, _AGENTS + 1):
        texts = [f"You are {role} {agent}.", *[question] * (agent < _AGENTS), *said]
        messages = [{"role": "user" if i else "system", "content": t} for i, t in enumerate(texts)]
        body, began = {"model": MODEL, "messages": messages}, perf_counter()
        async with http.post(f"{url}/chat/completions", json=body) as reply:
            said.append((await reply.json())["choices"][0]["message"]["content"])
        seconds.append(perf_counter() - began)
    return said[-1], seconds


async def _program(question: str, url: str) -> str:
    async with ClientSession() as http:
        return (await _run(http, url, question, "analyst"))[0]


def rows(tasks: int = 3000) -> Iterator[dict[str, object]]:
    """Each task is a run of five requests, with a new question."""
    questions = [f"{n}. {t.statement}" for n, t in enumerate(synthetic_tasks("test", tasks))]
    figures, alone = dict[str, float](), dict[str, str]()

    async def one_at_a_time(proxy: str, _: object) -> None:
        async with ClientSession() as http:
            ways = (url, "analyst"), (f"{proxy}/v1", "stranger"), (f"{proxy}/v1", "analyst")
            direct, passed, judged = zip(
                *[
                    [await _run(http, to, q, role) for to, role in ways]
                    for q in questions[:_AT_ONCE]
                ],
                strict=True,
            )
        alone.update(zip(questions, (answer for answer, _ in judged), strict=False))
        for name, runs in (("forwards", passed), ("judges", judged)):
            figures[f"ms added to a call that it {name}, at the slowest agent"] = 1000 * max(
                median(run[1][agent] for run in runs) - median(run[1][agent] for run in direct)
                for agent in range(_AGENTS)
            )
        figures["runs that it changed"] = sum(
            a[0] != b[0] for a, b in zip(direct, judged, strict=True)
        )

    async def all_at_once(proxy: str, _: object) -> None:
        waiting, answers = iter(questions), dict[str, str]()

        async def client(http: ClientSession) -> None:
            for question in waiting:
                answers[question] = (await _run(http, f"{proxy}/v1", question, "analyst"))[0][:32]
                if len(answers) % max(1, tasks // _SAMPLES) == 0:
                    memory = psutil.Process().memory_info().rss / 2**20
                    figures[f"MB after {_AGENTS * len(answers):,} requests"] = memory

        async with ClientSession(connector=TCPConnector(limit=0)) as http:
            await asyncio.gather(*(client(http) for _ in range(_AT_ONCE)))
        mixed = sum(not answer.startswith(answers[question]) for question, answer in alone.items())
        figures[f"runs of {len(alone)} that differ when {_AT_ONCE} run at once"] = mixed

    with TemporaryDirectory() as folder, paced_server(_AT_ONCE, 0) as url:
        out, llm = Path(folder), e2cam.Server(url, MODEL)
        program = e2cam.Program(e2cam.versioned(_program, 1), survey=2)
        few = {"repetitions": 1, "joint": False}
        e2cam.label(
            program, synthetic_tasks("calibration", 10), llm, out=out, cache_dir=out, options=few
        )
        encoder = {"_target_": f"{__name__}.FreeEncoder"}
        e2cam.train(
            out, out=out / "e", encoder=encoder, trainer={"max_epochs": 1}, data={"cache_dir": None}
        )
        for work in (one_at_a_time, all_at_once):
            serve(ServeSettings(explainer=out / "e", llm=llm, port=0), work)
    return ({"evidence": "simulated", "measure": k, "value": v} for k, v in figures.items())
