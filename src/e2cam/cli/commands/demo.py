"""`e2cam demo`: the three stages in a row, on the example tasks and team."""

from pathlib import Path
from typing import Any

from hydra import compose
from omegaconf import DictConfig, OmegaConf, open_dict

from e2cam.cli.commands import evaluate, label, train
from e2cam.cli.config.backends import LlmSettings
from e2cam.cli.config.checking import parse_settings
from e2cam.cli.config.settings import CommandSettings, Count, UserPath
from e2cam.cli.console import say
from e2cam.cli.output import write_json
from e2cam.cli.run_record import record_run
from e2cam.designers.designer import FixedTeam
from e2cam.graph.budget import Budget
from e2cam.graph.team_file import team_to_dict
from e2cam.io.bundled import EXAMPLES
from e2cam.report.figures import draw_pruning
from e2cam.report.tables import pruning_table
from e2cam.tasks.datasets.task_file import read_tasks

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


def run(settings: Settings) -> None:
    out = settings.out
    shared = settings.model_dump(mode="json", exclude={"out"})

    def calling(command: str, tasks: str, *overrides: str, **values: Any) -> DictConfig:
        return _config(
            command,
            *overrides,
            topology={"name": "file", "path": str(_TEAM)},
            dataset={"name": "file", "path": str(EXAMPLES / tasks)},
            **shared | values,
        )

    say("Step 1 of 3: label the example team by removing each edge and each agent.")
    protocol = ["labeler=paper", "labeler.paired=true", "labeler.repetitions=3"]
    protocol.append("labeler.nodes=removal")
    config = calling("label", "calibration.jsonl", *protocol, out=str(out / "labels"))
    labels = label.run(parse_settings(label.Settings, config))

    say("\nStep 2 of 3: train the explainer on those labels.")
    values = {"labels": str(labels), "seed": settings.seed, "out": str(out / "explainer")}
    config = _config("train", "wandb.mode=offline", **values)
    explainer = train.run(parse_settings(train.Settings, config))

    say("\nStep 3 of 3: evaluate it on new tasks.")
    values = {"explainer": str(explainer), "out": str(out / "evaluation")}
    options = ("wandb.mode=offline", "repeats=1", f"budget={_BUDGET}")
    evaluate.run(
        parse_settings(evaluate.Settings, calling("evaluate", "test.jsonl", *options, **values))
    )

    record_run(out, "demo", settings)
    _show_pruning(explainer, out)
    say(_CLOSING)


def _config(command: str, *overrides: str, **values: Any) -> DictConfig:
    """A command's default config, with whole top-level values replaced."""
    config = compose(command, list(overrides))
    with open_dict(config):
        for key, value in values.items():
            OmegaConf.update(config, key, value, merge=False)
    return config


def _show_pruning(explainer: Path, out: Path) -> None:
    from e2cam.explainer.trained import TrainedExplainer

    team, question = (
        FixedTeam.from_file(_TEAM).team,
        read_tasks(EXAMPLES / "test.jsonl")[0].statement,
    )
    pruner = TrainedExplainer.load(explainer)
    (pruned,) = pruner.prune([team], [question], Budget.parse(_BUDGET))
    caption = f"{question}\nPruned to {_BUDGET}, from labels by {', '.join(pruner.card.llms)}"
    draw_pruning(out / "before_and_after.png", team, pruned, caption)
    write_json(out / "pruned.json", team_to_dict(pruned))
    say(f"\n{caption}")
    say(pruning_table(team, pruned))
    say(f"The picture is {out / 'before_and_after.png'}")
