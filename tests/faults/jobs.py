"""A small job of every long command, run as a user runs it, in this process or in a child."""

import gc
import io
import multiprocessing
import os
import shutil
import signal
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from e2cam.cli.main import main

SAMPLES = Path(__file__).parents[1] / "samples"
SLOTS = 4
_CHAIN = "dataset=synthetic topology=chain topology.agents=3"
_PIPELINE = "dataset=synthetic_code pipeline=file pipeline.path=pipeline-1.yaml sandbox=process"
_EVALUATE = "evaluate repeats=2 limit=8 wandb.mode=disabled"
_TRAINING = "model.width=2 model.layers=1 wandb.mode=disabled"
_EVALUATION = ("records.jsonl", "results.csv", "evaluation.html", "accuracy_vs_tokens.png")


@dataclass(frozen=True)
class Job:
    command: str
    results: tuple

    def line(self, server=None, *changes):
        words = [*self.command.split(), "out=out"]
        if server:
            words += ["llm=server", f"llm.base_url={server.url}", f"llm.model={server.model}"]
            words += [f"llm.concurrency={SLOTS}", "llm.same_model=true"]  # each has a new port
        return [*words, *changes]

    def written(self, folder="out"):
        paths = (Path(folder, name) for name in self.results)
        return {path.name: path.read_bytes() for path in paths if path.exists()}


JOBS = {
    "paper": Job(f"label labeler=paper {_CHAIN} limit=8 labeler.repetitions=2", ("labels.jsonl",)),
    "fast": Job(f"label labeler=fast {_CHAIN} limit=8 labeler.repetitions=2", ("labels.jsonl",)),
    "cam": Job(
        f"label labeler=cam {_PIPELINE} limit=8 labeler.confirm=1 labeler.paraphrases=0",
        ("labels.jsonl", "ranking.csv"),
    ),
    "design": Job(
        "design dataset=synthetic dataset.size=8 topology=agent_prune topology.agents=3 "
        "topology.steps=4 topology.samples=3",
        ("designer.json", "designer.safetensors"),
    ),
    "evaluate": Job(f"{_EVALUATE} explainer=explainer-1 {_CHAIN} budget=E0+N40", _EVALUATION),
    "evaluate_cam": Job(
        f"{_EVALUATE} explainer=explainer-1-cam {_PIPELINE} budget=E0+N50", _EVALUATION
    ),
    "calibrate": Job(
        f"calibrate explainer=explainer-1 {_CHAIN} max_drop=60 confidence=0.8 limit=24 "
        "budgets=E0+N40 thresholds=0",
        ("records.jsonl", "candidates.csv", "calibration.json"),
    ),
    "reproduce": Job(
        "reproduce table=e2_handcrafted labeler=paper datasets=synthetic limit=8 repeats=1 "
        "table.train_on=chain table.topologies=chain topologies.chain.agents=3 "
        f"labeler.repetitions=1 trainer.max_epochs=5 {_TRAINING}",
        ("results.csv", "table.md", "table.tex"),
    ),
}
COMMANDS = [name for name in JOBS if name != "evaluate_cam"]
TRAIN = Job(
    f"train labels={SAMPLES / 'labels-1'} trainer.max_epochs=6 {_TRAINING}",
    ("explainer.json", "explainer.safetensors"),
)


def furnish(folder):
    shutil.copy(SAMPLES / "pipeline-1.yaml", folder)
    for name in ("explainer-1", "explainer-1-cam"):
        shutil.copytree(SAMPLES / name, folder / name)


def run(words, status=0, folder="."):
    """Checks the exit status, and returns what was printed."""
    code, output = 0, io.StringIO()
    with chdir(folder), redirect_stdout(output), redirect_stderr(output):
        try:
            main(words)
        except SystemExit as stop:
            code = stop.code
    assert code == status, output.getvalue()
    return output.getvalue()


class Child:
    """A command in a process of its own. It is forked, since importing torch takes seconds."""

    def __init__(self, words, prepare=lambda: None):
        reading, writing = os.pipe()
        context = multiprocessing.get_context("fork")
        self._process = context.Process(target=_as_program, args=(words, prepare, writing))
        self._process.start()
        os.close(writing)
        self._output = os.fdopen(reading)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.join()
        self._output.close()

    def wait_for(self, event):
        for _ in range(2400):
            if event.wait(0.05):
                return
            assert self._process.is_alive(), self._output.read()
        raise TimeoutError

    def read_until(self, text):
        assert any(text in line for line in self._output)

    def send(self, number):
        os.kill(self._process.pid, number)

    def finish(self, status=0):
        self._process.join(120)
        assert not self._process.is_alive()
        output = self._output.read()
        assert self._process.exitcode == status, output
        assert "Traceback" not in output
        return output


def _as_program(words, prepare, output):
    gc.freeze()  # a collection would copy every page of the parent
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    sys.stdout = sys.stderr = os.fdopen(output, "w", buffering=1)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    prepare()
    main(words)
