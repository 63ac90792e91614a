"""Under 200 requests at once, does `run_async` keep its bound, a free loop and flat memory?"""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import psutil

import e2cam
from e2cam.designers.shapes import Shape
from e2cam.experiments.studies.paced_server import MODEL, paced_server, tally
from e2cam.runtime.threads import block_on
from e2cam.simulation.synthetic import synthetic_tasks

_AT_ONCE, _CONCURRENCY, _LATENCY, _TICK, _ROWS = 200, 8, 0.2, 0.001, 5


def rows(tasks: int = 5000) -> Iterator[dict[str, object]]:
    """A row for each fifth of the requests. Every question is new, and so is embedded."""
    training, (first, *questions) = (
        synthetic_tasks("calibration", 20),
        synthetic_tasks("test", 1 + tasks),
    )
    team = Shape("complete", agents=5).propose(first)
    brief: dict[str, Any] = {"trainer": {"max_epochs": 1}, "data": {"cache_dir": None}}
    with TemporaryDirectory() as folder, paced_server(_AT_ONCE, _LATENCY) as url:
        out, few = Path(folder), {"repetitions": 1, "joint": False}
        e2cam.label(team, training, e2cam.Simulated(), out=out, cache_dir=out, options=few)
        explainer = e2cam.train(out, out=out / "e", model="adaptive", **brief)
        llm, process = e2cam.Server(url, MODEL, concurrency=_CONCURRENCY), psutil.Process()
        explainer.run(team, first, llm)  # as a service would at its start, to load the encoder
        waiting, found, stalls, done = iter(questions), list[dict[str, object]](), [0.0], 0

        async def client() -> None:
            nonlocal done
            for question in waiting:
                await explainer.run_async(team, question, llm)
                if (done := done + 1) % max(1, tasks // _ROWS) == 0:
                    found.append(
                        {
                            "requests": done,
                            "longest_stall_ms": 1000 * stalls.pop(),
                            "memory_mb": process.memory_info().rss / 2**20,
                            "threads": process.num_threads(),
                        }
                    )
                    stalls.append(0.0)

        async def watch() -> None:
            clients = asyncio.gather(*(client() for _ in range(_AT_ONCE)))
            while not clients.done():
                due = perf_counter() + _TICK
                await asyncio.sleep(_TICK)
                stalls[0] = max(stalls[0], perf_counter() - due)
            await clients

        block_on(watch())
        bound = {"concurrency": _CONCURRENCY, "most_calls_at_once": tally(url)["most_at_once"]}
    return ({"evidence": "simulated", **row, **bound} for row in found)


if __name__ == "__main__":
    for row in rows():
        print(row)
