"""`e2cam demo`: the three stages in a row, on the example tasks and team."""

from pathlib import Path
from types import ModuleType
from typing import Any

from e2cam.designers.designer import FixedTeam
from e2cam.graph.budget import Budget
from e2cam.graph.team_file import team_to_dict
from e2cam.io.bundled import EXAMPLES
from e2cam.io.files import write_json
from e2cam.report.figures import draw_pruning
from e2cam.report.tables import pruning_table
from e2cam.tasks.datasets.task_file import read_tasks
from e2cam.workflows import evaluate, label, train
from e2cam.workflows.output.console import say
from e2cam.workflows.output.run_record import record_run
from e2cam.workflows.result import Result
from e2cam.workflows.settings.backends import LlmSettings
from e2cam.workflows.settings.checking import composed, parse_settings
from e2cam.workflows.settings.common import CommandSettings, Count, UserPath

_TEAM = EXAMPLES / "team.yaml"
_BUDGET = "E25+N20"
_CLOSING = """
This demo is too small to show a gain in accuracy: it shows that the stages work.
The full run uses Qwen3-8B, and needs a GPU and the vllm extra:

  e2cam label dataset=gsm8k out=runs/labels
  python train.py labels=runs/labels out=runs/gsm8k
  python evaluate.py explainer=runs/gsm8k dataset=gsm8k budget=E25+N20
"""


class Settings(CommandSettings):
    out: UserPath
    llm: LlmSettings
    cache_dir: UserPath
    seed: int
    limit: Count | None


def run(settings: Settings) -> Result:
    out, shared = settings.out, settings.model_dump(exclude={"out"})
    shared["topology"] = {"name": "file", "path": _TEAM}

    def step(workflow: ModuleType, overrides: str, **given: Any) -> Result:
        config = composed(workflow.__name__.rpartition(".")[2], overrides.split())
        result: Result = workflow.run(parse_settings(workflow.Settings, config, **given))
        return result

    say("Step 1 of 3: label the example team by removing each edge and each agent.")
    protocol = "labeler=paper labeler.paired=true labeler.repetitions=3 labeler.nodes=removal"
    tasks = {"name": "file", "path": EXAMPLES / "calibration.jsonl"}
    if (labelled := step(label, protocol, **shared, dataset=tasks, out=out / "labels")).failures:
        return labelled

    say("\nStep 2 of 3: train the explainer on those labels.")
    explainer = out / "explainer"
    step(train, "wandb.mode=offline", labels=labelled.folder, seed=settings.seed, out=explainer)

    say("\nStep 3 of 3: evaluate it on new tasks.")
    shared |= {"dataset": tasks | {"path": EXAMPLES / "test.jsonl"}, "explainer": explainer}
    options = f"wandb.mode=offline repeats=1 budget={_BUDGET}"
    evaluated = step(evaluate, options, **shared, out=out / "evaluation")

    record_run(out, "demo", settings)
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
