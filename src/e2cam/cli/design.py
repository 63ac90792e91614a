"""`e2cam design`."""

from e2cam.api.folders import exclusive
from e2cam.cli.datasets import DatasetSettings
from e2cam.cli.fitting import Fitting
from e2cam.cli.output import record_run, say
from e2cam.cli.session import Session, SessionSettings
from e2cam.cli.topologies import Learned, TopologySettings
from e2cam.designers.options import OPTIONS
from e2cam.errors import E2camError


class Settings(SessionSettings):
    dataset: DatasetSettings
    topology: TopologySettings


def run(settings: Settings) -> None:
    topology = settings.topology
    if not isinstance(topology, Learned):
        raise E2camError(
            f"topology={topology.name} has nothing to fit. Choose from: {', '.join(OPTIONS)}."
        )
    if topology.path:
        raise E2camError("topology.path loads a fitted designer. To save one, use out=DIR.")
    if settings.dataset.split_for("calibration") == "test":
        raise E2camError("Designers are fitted on the calibration split. Leave out dataset.split.")
    fitting = Fitting(topology, settings.dataset, settings.llm.sampling.resolve())
    with Session(settings, fitting.tasks) as session:
        designer = fitting.designer(session)
    if designer is None or settings.dry_run:
        return
    folder = settings.out or fitting.folder(session)
    with exclusive(folder):
        designer.save(folder)
        record_run(folder, "design", settings)
    say(f"The designer is in {folder}. Commands with the same settings and cache_dir reuse it.")
