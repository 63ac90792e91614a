"""Fitting a topology designer."""

from contextlib import ExitStack

from e2cam.designers.options import OPTIONS, DesignerOptions
from e2cam.errors import E2camError
from e2cam.io.console import say
from e2cam.io.locks import exclusive
from e2cam.labeling.labels import Failure
from e2cam.workflows.command import Result
from e2cam.workflows.session import Session
from e2cam.workflows.stages.designing import StoredDesigner
from e2cam.workflows.stages.workload import CaseSettings


class DesignSettings(CaseSettings):
    command = "design"


def run(settings: DesignSettings) -> Result:
    topology = settings.topology
    if not isinstance(topology, DesignerOptions):
        raise E2camError(
            f"topology={topology.name} has nothing to fit. Choose from: {', '.join(OPTIONS)}."
        )
    if topology.path:
        raise E2camError("topology.path loads a fitted designer. To save one, use out=DIR.")
    if settings.dataset.split_for("calibration") == "test":
        raise E2camError("Designers are fitted on the calibration split. Leave out dataset.split.")
    fitting = StoredDesigner(topology, settings.dataset, settings.sampling)
    session = Session(settings, fitting.tasks)
    if settings.dry_run:
        with session:
            fitting.designer(session, retry=True)
        return Result(calls=session.calls)
    folder = settings.out or fitting.folder(session)
    is_shared = folder.resolve() == fitting.folder(session).resolve()
    with ExitStack() as lock:
        if not is_shared:
            lock.enter_context(exclusive(folder))
        with session:
            designer = fitting.designer(session, retry=True)
        assert designer is not None
        if is_shared:  # the fit takes this lock itself
            lock.enter_context(exclusive(folder, wait=True))
        with settings.replacing(folder) as draft:
            designer.save(draft)
    say(f"The designer is in {folder}. Commands with the same settings and cache_dir reuse it.")
    lost = designer.card.failures.items()
    failures = [Failure(kind=kind, reason=x.reason) for kind, x in lost for _ in range(x.runs)]
    return Result(folder, session.calls, failures)
