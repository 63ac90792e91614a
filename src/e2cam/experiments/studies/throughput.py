"""Does a labelling job keep a server's slots full, and at what cost in our own CPU time?"""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from e2cam.designers.shapes import Shape
from e2cam.errors import E2camError
from e2cam.experiments.studies.paced_server import MODEL, paced_server
from e2cam.labeling.e2.fast import FastOptions
from e2cam.labeling.e2.paper import PaperOptions
from e2cam.labeling.job import LabelJob
from e2cam.labeling.labeler import LabelerOptions
from e2cam.llm.calls import Sampling
from e2cam.llm.client import LLM, Usage
from e2cam.llm.server import Server
from e2cam.llm.store import CallStore
from e2cam.runtime.runner import Runner
from e2cam.runtime.threads import block_on
from e2cam.simulation.synthetic import synthetic_tasks
from e2cam.tasks.grading.grader import Grader


def rows(
    slots: Sequence[int] = (64, 512),
    tasks: int = 40,
    latency: float = 0.2,
    labelers: Sequence[LabelerOptions] = (PaperOptions(), FastOptions()),
) -> Iterator[dict[str, object]]:
    """One row for each number of slots. Tasks grow with slots, so all ideal times are equal."""
    for options, count in product(labelers, slots):
        with paced_server(count, latency) as url, TemporaryDirectory() as folder:
            yield _measure(options, url, count, latency, tasks * count // min(slots), Path(folder))


def _measure(
    options: LabelerOptions, url: str, slots: int, latency: float, tasks: int, folder: Path
) -> dict[str, object]:
    cases = Shape("complete", agents=5).cases(synthetic_tasks("calibration", tasks))
    labeler = options.labeler("synthetic", MODEL, Sampling(), seed=0)

    async def label(store: CallStore) -> Usage:
        job = LabelJob(labeler, cases, folder)
        backend = Server(url, MODEL, api_key_env="", concurrency=slots).backend()
        async with LLM(backend, store) as llm:
            await job.run(Runner(llm, labeler.conditions.sampling, Grader()))
        return llm.usage

    began, cpu_before = time.perf_counter(), time.process_time()
    with closing(CallStore(folder)) as store:
        usage = block_on(label(store))
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu_before
    if failed := usage.sent - usage.received:
        raise E2camError(
            f"{failed:,} calls to the benchmark's server failed. Check that `ulimit -n` is "
            f"well above {slots}."
        )
    ideal = usage.sent * latency / slots
    return {
        "evidence": "simulated",
        "labeler": labeler.conditions.labeler,
        "slots": slots,
        "latency_ms": 1000 * latency,
        "tasks": tasks,
        "calls": usage.sent,
        "retries": usage.retries,
        "seconds": seconds,
        "ideal_seconds": ideal,
        "over_ideal": seconds / ideal,
        "cpu_ms_per_call": 1000 * cpu / usage.sent,
    }
