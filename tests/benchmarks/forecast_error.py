"""Against a server like a GPU, does a probe foretell a job, and does the job keep it busy?"""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from e2cam.designers.shapes import Shape
from e2cam.errors import E2camError
from e2cam.experiments.studies.paced_server import MODEL, paced_server, tally
from e2cam.labeling.e2.paper import PaperLabeler, PaperOptions
from e2cam.labeling.job import LabelJob
from e2cam.llm.calls import Sampling
from e2cam.llm.client import LLM
from e2cam.llm.server import Server
from e2cam.llm.store import CallStore
from e2cam.runtime.concurrency import for_each, width_to_fill
from e2cam.runtime.forecast import CallCounter, probe
from e2cam.runtime.runner import Runner
from e2cam.runtime.threads import block_on
from e2cam.simulation.synthetic import synthetic_tasks
from e2cam.tasks.grading.grader import Grader

_CALLS_PER_TASK, _CALLS_PER_SLOT, _FEWEST_TASKS = 66, 45, 9
_PROBE = 0.225  # of the time that the whole job takes


def rows(
    slots: Sequence[int] = (2, 64, 1024), tasks: int | None = None, latency: float = 0.1
) -> Iterator[dict[str, object]]:
    """A row for each number of slots, which the job is not told. A larger batch is slower."""
    for count in slots:
        size = tasks or max(_FEWEST_TASKS, _CALLS_PER_SLOT * count // _CALLS_PER_TASK)
        seconds = latency * math.sqrt(count)
        with (
            paced_server(count, seconds, like_a_gpu=True) as url,
            TemporaryDirectory() as folder,
            closing(CallStore(Path(folder))) as store,
        ):
            probing = min(90, _PROBE * size * _CALLS_PER_TASK * seconds / count)
            yield block_on(_measure(url, count, size, probing, store, Path(folder)))


async def _measure(
    url: str, slots: int, tasks: int, probing: float, store: CallStore, folder: Path
) -> dict[str, object]:
    """The job begins anew after the probe, as a second command would."""
    cases = Shape("complete", agents=5).cases(synthetic_tasks("calibration", tasks))
    labeler = PaperOptions(repetitions=1).labeler("synthetic", MODEL, Sampling(), seed=0)
    assert isinstance(labeler, PaperLabeler)
    server, sampling = Server(url, MODEL, api_key_env=""), labeler.conditions.sampling
    runs = [run for case in cases for run in labeler.runs(*case)]
    async with LLM(server.backend(), store) as llm:
        sample = for_each(runs, Runner(llm, sampling, Grader()).run, width_to_fill(llm, 1))
        if (speed := await probe(llm, sample, probing)) is None:
            raise E2camError("The probe ended before any reply. Raise tasks.")
    counter = CallCounter(llm.identity_of, store, speed)
    await counter.add(runs, sampling)

    began, before = time.perf_counter(), tally(url)
    async with LLM(server.backend(), store) as llm:
        await LabelJob(labeler, cases, folder).run(Runner(llm, sampling, Grader()))
    seconds, after, usage = time.perf_counter() - began, tally(url), llm.usage
    foretold = speed.seconds(counter.prompt_tokens, counter.reply_tokens)
    return {
        "evidence": "simulated",
        "slots": slots,
        "calls": usage.sent,
        "seconds": seconds,
        "prompt_error_%": 100 * (counter.prompt_tokens / usage.prompt_tokens - 1),
        "reply_error_%": 100 * (counter.reply_tokens / usage.completion_tokens - 1),
        "time_error_%": 100 * (foretold / seconds - 1),
        "busy_%": 100 * (after["busy_seconds"] - before["busy_seconds"]) / (slots * seconds),
        "cached_%": 100 * usage.cached_tokens / usage.prompt_tokens,
        "answered_twice": after["answered_twice"],
    }


if __name__ == "__main__":
    for row in rows():
        print(row)
