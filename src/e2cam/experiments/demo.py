"""`e2cam demo`: the three stages in a row, on the example tasks and team."""

from pathlib import Path

from e2cam.designers.designer import FixedTeam
from e2cam.designers.topology import TeamFile
from e2cam.graph.budget import Budget
from e2cam.graph.team_file import team_to_dict
from e2cam.io.bundled import EXAMPLES
from e2cam.io.console import say
from e2cam.io.files import write_json
from e2cam.report.figures import draw_pruning
from e2cam.report.tables import pruning_table
from e2cam.runtime.models import AnyModel
from e2cam.settings import Count, UserPath
from e2cam.tasks.datasets.sources import TaskFile
from e2cam.tasks.datasets.task_file import read_tasks
from e2cam.workflows.command import CommandSettings
from e2cam.workflows.config import run_composed
from e2cam.workflows.result import Result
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
    out, shared = settings.out, dict(settings) | {"topology": TeamFile(_TEAM)}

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
    _show_pruning(explainer, out)
    say(_CLOSING)
    return Result(out, labelled.calls + evaluated.calls, evaluated.failures)


def _show_pruning(explainer: Path, out: Path) -> None:
    from e2cam.explainer.trained import TrainedExplainer

    team = FixedTeam.from_file(_TEAM).team
    question = read_tasks(EXAMPLES / "test.jsonl")[0].statement
    pruner = TrainedExplainer.load(explainer)
    (pruned,) = pruner.prune([team], [question], Budget.parse(_BUDGET))
    caption = f"{question}\nPruned to {_BUDGET}, from labels by {', '.join(pruner.card.llms)}"
    draw_pruning(out / "before_and_after.png", team, pruned, caption)
    write_json(out / "pruned.json", team_to_dict(pruned))
    say(f"\n{caption}")
    say(pruning_table(team, pruned))
    say(f"The picture is {out / 'before_and_after.png'}")
