"""What does `e2cam serve` add to a call, and do 200 programs at once mix or fill its memory?"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
import psutil
import torch
from aiohttp import ClientSession

import e2cam
from e2cam.experiments.studies.paced_server import MODEL, paced_server
from e2cam.simulation.synthetic import synthetic_tasks
from e2cam.workflows.serve import ServeSettings, serve

_AGENTS, _AT_ONCE, _SAMPLES = 5, 200, 6


class FreeEncoder:
    def embed(self, texts: Sequence[str]) -> torch.Tensor:
        return torch.eye(384)[[len(text) % 384 for text in texts]]


async def _program(question: str, url: str, role: str = "analyst", ms: Any = None) -> str:
    """Each reads all before it, and the last not the question. A reply digests its request."""
    said, ms = list[str](), [] if ms is None else ms
    async with ClientSession() as http:
        for agent in range(1, _AGENTS + 1):
            read = [{"role": "user", "content": t} for t in [question] * (agent < _AGENTS) + said]
            messages = [{"role": "system", "content": f"You are {role} {agent}."}, *read]
            body, began = {"model": MODEL, "messages": messages}, perf_counter()
            async with http.post(f"{url}/chat/completions", json=body) as reply:
                said.append((await reply.json())["choices"][0]["message"]["content"])
            ms.append(1000 * (perf_counter() - began))
    return said[-1]


def rows(tasks: int = 3000) -> Iterator[dict[str, object]]:
    """Each task is a run of five requests, with a new question."""
    questions = [f"{n}. {task.statement}" for n, task in enumerate(synthetic_tasks("test", tasks))]
    figures, alone = defaultdict[str, float](float), dict[str, str]()

    async def one_at_a_time(proxy: str, _: object) -> None:
        direct, forwarded, judged = list[float](), list[float](), list[float]()
        for question in questions[:_AT_ONCE]:
            whole = await _program(question, url, ms=direct)
            await _program(question, f"{proxy}/v1", "stranger", forwarded)
            alone[question] = await _program(question, f"{proxy}/v1", ms=judged)
            figures[f"{budget}: runs pruned"] += alone[question] != whole
        for name, ms in (("forwarded", forwarded), ("judged", judged)):
            added = np.median(np.subtract(ms, direct).reshape(-1, _AGENTS), axis=0)
            figures[f"{budget}: median ms added to the slowest call, if {name}"] = float(
                added.max()
            )

    async def client(proxy: str, waiting: Iterator[tuple[int, str]]) -> None:
        for n, question in waiting:
            answer = await _program(question, f"{proxy}/v1")
            figures["runs that differ from those alone"] += answer != alone.get(question, answer)
            if n % max(1, tasks // _SAMPLES) == 0:
                figures[f"MB at request {_AGENTS * n:,}"] = psutil.Process().memory_info().rss / 1e6

    async def all_at_once(proxy: str, _: object) -> None:
        waiting = enumerate(questions, 1)
        await asyncio.gather(*(client(proxy, waiting) for _ in range(_AT_ONCE)))

    with TemporaryDirectory() as out, paced_server(_AT_ONCE, 0) as url:
        llm, program = e2cam.Server(url, MODEL), e2cam.Program(e2cam.versioned(_program, 1))
        few, once = synthetic_tasks("calibration", 10), {"repetitions": 1, "joint": False}
        e2cam.label(program, few, llm, out=out, cache_dir=out, options=once)
        brief: Any = {"trainer": {"max_epochs": 1}, "data": {"cache_dir": None}}
        encoder = {"_target_": "proxy_overhead.FreeEncoder"}
        e2cam.train(out, out=f"{out}/e", model="adaptive", encoder=encoder, **brief)
        own: Any = {"explainer": f"{out}/e", "trust_code": True, "llm": llm, "port": 0}
        for budget in "E25+N20", "A20":
            serve(ServeSettings(budget=budget, **own), one_at_a_time)
        serve(ServeSettings(budget=budget, **own), all_at_once)
    return ({"evidence": "simulated", "measure": k, "value": v} for k, v in figures.items())


if __name__ == "__main__":
    for row in rows():
        print(row)
