"""W&B runs. Without a login they are offline, and nothing prompts."""

import logging
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from e2cam.errors import E2camError
from e2cam.explainer.card import CARD_FILE, WEIGHTS_FILE
from e2cam.report.tables import Row
from e2cam.settings import Section
from e2cam.workflows.command import current_sweep

if TYPE_CHECKING:
    from wandb import Run

Tracker: TypeAlias = "Run | None"  # None where W&B is off


class WandbSettings(Section):
    mode: Literal["auto", "online", "offline", "disabled"] = "auto"  # online with a login
    project: str = "e2cam"
    entity: str | None = None
    group: str | None = None


@contextmanager
def tracked(
    settings: WandbSettings | None,
    job: str,
    folder: Path,
    config: dict[str, Any],
    resumes: bool = False,
) -> Iterator[Tracker]:
    if settings is None or settings.mode == "disabled":
        yield None
        return
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    logging.raiseExceptions = False  # on a full disk, each line of its log would print a traceback
    import wandb

    sweep = current_sweep.get()
    # W&B saves the command line, where a URL may hold a password. `config` has the rest of it.
    typed, sys.argv = sys.argv, sys.argv[:1]
    try:
        mode: Any = os.environ.get("WANDB_MODE") if settings.mode == "auto" else settings.mode
        if mode in (None, "", "online"):
            logged_in = wandb.login(prompt=False, verify=False)
            if mode == "online" and not logged_in:
                raise E2camError("W&B has no login. Run `wandb login`, or use wandb.mode=offline.")
            mode = "online" if logged_in else "offline"
        last = sorted(folder.glob("wandb/*run-*-*"), key=lambda path: path.stat().st_mtime)[-1:]
        run = wandb.init(
            mode=mode,
            id=last[0].name.rpartition("-")[2] if resumes and last else None,
            resume="allow" if mode == "online" else None,  # offline runs of one id sync as one
            project=settings.project,
            entity=settings.entity,
            group=settings.group or (f"{job}-{sweep.name}" if sweep else None),
            job_type=job,
            name=folder.resolve().name,
            dir=folder.resolve(),  # its service process may have another working directory
            config=config,
            reinit="create_new" if wandb.run else "default",  # a table's run outlasts its trainings
            settings=wandb.Settings(console="off", silent=mode != "online"),
        )
    except wandb.Error as error:
        raise E2camError(f"W&B did not start: {error} To go on, use wandb.mode=offline.") from error
    finally:
        sys.argv = typed
    # Finished on every exit, or a sweep's next job would log into this run. `with run` would print
    # a traceback for each expected error, and for Ctrl-C.
    status = 1
    try:
        yield run
        status = 0
    finally:
        run.finish(exit_code=status)


def log_results(run: Tracker, rows: Sequence[Row], figure: Path, groups: Mapping[str, Row]) -> None:
    """Of each group's figures, those that are numbers are logged as `group/name`."""
    if run is None:
        return
    import wandb

    metrics = {f"{group}/{name}": x for group in groups for name, x in groups[group].items()}
    rows = [{**row, **_shares(row["budget"])} if "budget" in row else row for row in rows]
    if len({row.get("budget") for row in rows}) == 1:
        metrics |= {name: value for name, value in rows[0].items() if "/" in name}
    run.log({name: value for name, value in metrics.items() if isinstance(value, int | float)})
    table = wandb.Table(columns=list(rows[0]), data=[list(row.values()) for row in rows])
    run.log({"results": table, figure.stem: wandb.Image(str(figure.resolve()))})


def _shares(budget: str) -> dict[str, float | None]:
    """As numbers, which a chart can have on an axis."""
    numbers = dict(re.findall(r"([ENAT])([\d.]+)", budget))
    names = {"E": "edges_removed", "N": "agents_removed", "A": "saving", "T": "threshold"}
    return {f"budget/{names[k]}": float(numbers[k]) if k in numbers else None for k in names}


def log_explainer(run: Tracker, folder: Path) -> None:
    """As an artifact that `explainer=` can load once it is downloaded."""
    if run is None:
        return
    import wandb

    artifact = wandb.Artifact("explainer", type="model")
    for name in (CARD_FILE, WEIGHTS_FILE):
        artifact.add_file(str(folder.resolve() / name))
    run.log_artifact(artifact)
