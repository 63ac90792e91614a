"""`e2cam demo`: the three stages in a row, on the example tasks and team."""

from pathlib import Path

from e2cam.designers.topology import TeamFile
from e2cam.io.bundled import EXAMPLES
from e2cam.io.console import say
from e2cam.runtime.models import AnyModel
from e2cam.settings import Count, UserPath
from e2cam.tasks.datasets.sources import TaskFile
from e2cam.workflows.command import CommandSettings, Result, current_sweep
from e2cam.workflows.config import run_composed
from e2cam.workflows.session import CACHE_DIR

_TEAM = EXAMPLES / "team.yaml"
_BUDGET = "E25+N20"
_CLOSING = """
This demo is too small to show a gain in accuracy: it shows that the stages work.
The full run uses Qwen3-8B, and needs a GPU and the vllm extra:

  e2cam label dataset=gsm8k out=runs/labels
  python train.py labels=runs/labels out=runs/gsm8k
  python evaluate.py explainer=runs/gsm8k dataset=gsm8k budget=E25+N20
"""


class DemoSettings(CommandSettings):
    command = "demo"

    out: UserPath = Path("runs", "demo")
    llm: AnyModel
    cache_dir: UserPath = CACHE_DIR
    seed: int = 0
    limit: Count | None = None  # use only the first N tasks in each stage


def run(settings: DemoSettings) -> Result:
    out, shared = settings.folder("demo"), dict(settings) | {"topology": TeamFile(_TEAM)}
    current_sweep.set(None)  # the steps are one job, and must stay in its folder

    say("Step 1 of 3: label the example team by removing each edge and each agent.")
    protocol = "labeler=paper labeler.paired=true labeler.repetitions=3 labeler.nodes=removal"
    shared |= {"dataset": TaskFile(EXAMPLES / "calibration.jsonl"), "out": out / "labels"}
    if (labelled := run_composed("label", protocol.split(), **shared)).failures:
        return labelled

    say("\nStep 2 of 3: train the explainer on those labels.")
    explainer, offline = out / "explainer", "wandb.mode=offline"
    run_composed("train", [offline], labels=labelled.folder, seed=settings.seed, out=explainer)

    say("\nStep 3 of 3: evaluate it on new tasks.")
    shared |= {"dataset": TaskFile(EXAMPLES / "test.jsonl"), "out": out / "evaluation"}
    options = [offline, "repeats=1", f"budget={_BUDGET}"]
    evaluated = run_composed("evaluate", options, **shared, explainer=explainer)

    settings.record(out)
    say("\nThis is what it keeps for one of those tasks.")
    shown = {"dataset": shared["dataset"], "topology": shared["topology"], "explainer": explainer}
    run_composed("explain", [f"budget={_BUDGET}"], **shown, out=out)
    say(_CLOSING)
    return Result(out, labelled.calls + evaluated.calls, evaluated.failures)
