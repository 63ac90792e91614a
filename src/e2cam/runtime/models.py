"""What `llm=` takes where no model runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from e2cam.errors import E2camError
from e2cam.io.downloads import data_dir
from e2cam.llm.backend import Backend
from e2cam.llm.models import Model
from e2cam.runtime.functions import FunctionBackend
from e2cam.runtime.replay import RecordedBackend
from e2cam.settings import checked, part
from e2cam.tasks.task import Task

NEEDS_A_MODEL = (
    "Give llm= an e2cam.Server, Vllm, Local, Recorded or Simulated. Only a team that is all "
    "functions needs none."
)
_FUNCTIONS_AT_ONCE = 16  # with no model, whose concurrency they otherwise match


@checked
class Recorded(Model):
    """Published replies of real models, for a voting team with no edges."""

    name = "recorded"

    model: str | None = None  # for agents that name none

    def _backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend:
        return RecordedBackend(self.model, tasks, data_dir())


@checked
class NoModel(Model):
    """For a team that is all functions."""

    name = "functions"

    def _backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend:
        return FunctionBackend(_FUNCTIONS_AT_ONCE)


def _only_none(value: object) -> Model:
    if isinstance(value, dict):
        raise ValueError("choose its kind first, as in llm=server or +llm@backends.NAME=server")
    if value is not None:
        raise E2camError(NEEDS_A_MODEL)
    return NoModel()


AnyModel = Annotated[Model, part(Model, _only_none)]
