"""The tasks that a job works on, and the teams that go with them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from e2cam.designers.options import DesignerOptions
from e2cam.designers.topology import AnyTopology, OwnTopology, Topology, pinning, propose_all
from e2cam.errors import E2camError
from e2cam.evaluation.results import Measure
from e2cam.explainer.scope import Use
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id
from e2cam.hashing import digest, question_digest
from e2cam.io.console import say
from e2cam.labeling.cam.pipeline import Pipeline
from e2cam.labeling.cam.settings import code_tasks
from e2cam.llm.redaction import without_secrets
from e2cam.proxy.program import Program
from e2cam.runtime.run import Case
from e2cam.settings import plain
from e2cam.sharding.shard_file import describe_job
from e2cam.tasks.datasets.benchmarks import Split
from e2cam.tasks.datasets.sources import AnyDataset, Dataset, TaskFile
from e2cam.tasks.task import Task, describe_task
from e2cam.workflows.design import StoredDesigner
from e2cam.workflows.session import Session, SessionSettings

_log = logging.getLogger(__name__)


class WorkloadSettings(SessionSettings):
    dataset: AnyDataset
    topology: AnyTopology
    seed: int = 0
    fidelity: bool = False  # true: ignore the answers, and measure agreement with the whole team


class Workload:
    """Construction loads and checks all that needs no call. `tasks` are the whole job's."""

    pipeline: Pipeline | None = None

    def __init__(
        self,
        settings: SessionSettings,
        dataset: Dataset,
        topology: Topology,
        usual_split: Split,
        fidelity: bool = False,
        tasks: list[Task] | None = None,  # in place of the whole split
    ) -> None:
        self.dataset, self.topology = dataset, topology
        self.title = f"{dataset.title}-{topology.title}"
        if fidelity and settings.grader:
            raise E2camError("fidelity=true hides the answers from your grader. Give only one.")
        loaded = tasks or dataset.load(dataset.split_for(usual_split))[: settings.limit]
        self.tasks = list(map(_without_answer, loaded)) if fidelity else loaded
        lacking = [task for task in self.tasks if task.lacks_answer and not settings.grader]
        if 0 < len(lacking) < len(self.tasks):
            raise E2camError(
                f"Task {lacking[0].id} has no answer, and others have one. Fill it in, or ignore "
                "all answers with fidelity=true."
            )
        self.measure: Measure = "agreement" if lacking else "accuracy"
        self._settings, self._is_test = settings, usual_split == "test"
        self.tasks_to_run = loaded  # with those of a designer's fit
        self.designer: StoredDesigner | None = None
        self._weights = ""  # of that designer, once it is loaded
        self._cases: list[Case] = []  # until then, stand-ins that cost at least as much
        if isinstance(topology, DesignerOptions):
            self.designer = StoredDesigner(topology, dataset, settings.sampling)
            self.tasks_to_run = loaded + self.designer.tasks
            largest, shared = map(topology.largest_team, self.tasks), dict[Team, Team]()
            teams = (shared.setdefault(team, team) for team in largest)
            self._cases = list(zip(self.tasks, teams, strict=True)) * topology.graphs
        elif not isinstance(topology, Program):
            self._cases = topology.cases(self.tasks)
        elif settings.dry_run:
            raise E2camError("Only running a program shows its calls. Try it with limit=2.")

    @classmethod
    def of(
        cls,
        settings: WorkloadSettings,
        split: Split,
        tasks: list[Task] | None = None,
        pipeline: Pipeline | None = None,  # in place of the topology
    ) -> Self:
        topology = OwnTopology(pipeline.name, {}, pipeline.graph) if pipeline else settings.topology
        workload = cls(settings, settings.dataset, topology, split, settings.fidelity, tasks)
        if pipeline:
            workload.pipeline = pipeline
            code_tasks(workload.tasks)
        if isinstance(settings.dataset, TaskFile):  # which may have been misread
            say(describe_task(workload.tasks[0]))
        return workload

    def assign(self, team: Team) -> None:
        """A program's, from its survey or its explainer."""
        from e2cam.proxy.running import run_by  # aiohttp is slow to import

        assert isinstance(self.topology, Program)
        runnable = run_by(self.topology, team)
        self._cases = [(task, runnable) for task in self.tasks]

    def largest_cases(self) -> Sequence[Case]:
        """Of this process, with no call. They cost at least as much as its `cases` will."""
        return self._settings.own_cases(self._cases)

    def cases(self, session: Session) -> Sequence[Case] | None:
        """Those of `all_cases` that this process runs."""
        if (cases := self.all_cases(session)) is None:
            return None
        return self._settings.own_cases(pinning(cases, getattr(self._settings, "keep", ())))

    def all_cases(self, session: Session) -> Sequence[Case] | None:
        """None only in a dry run, where the designer has yet to be fitted."""
        if not self.designer:
            session.check(self._cases)
        elif not self._weights:
            if not (designer := self.designer.designer(session)):
                return None
            if self._is_test and (seen := self.count_designed_on()):
                session.caveats.warn(
                    f"The designer was fitted on {seen} of these tasks. To avoid that, fit one on "
                    "others with `e2cam design`, and give its folder as topology.path."
                )
            designer.prepare(self.tasks)
            self._cases = propose_all(designer.propose, self.tasks, self.topology.graphs)
            self._weights = designer.card.weights_sha256[:12]
        return self._cases

    def count_designed_on(self) -> int:
        questions = set(self.designer.questions() if self.designer else ())
        return sum(question_digest(task.statement) in questions for task in self.tasks)

    def inputs(self, session: Session) -> str:
        """A digest of the tasks, models and teams. A designer stands for its teams."""
        teams: object
        if self.designer:
            teams = self.designer.folder(session).name, self._weights, self.topology.graphs
        else:
            teams = [graph_id(team) for team in dict.fromkeys(team for _, team in self._cases)]
        models = session.team_llm, str(session.prices), session.judges
        return digest([task.plain for task in self.tasks], teams, models)

    def job(self, session: Session, tasks: Sequence[Task], **more: object) -> dict[str, Any]:
        """What must be equal in all the shards of a job on these tasks."""
        if self.pipeline:
            more["pipeline"] = digest(self.pipeline.plain)[:12]
        elif not self.designer:
            more["teams"] = digest([graph_id(team) for _, team in self._cases])[:12]
        elif self._weights:  # not its teams: on another processor, rounding may flip an edge
            more["designer"] = {"weights": self._weights, "graphs": self.topology.graphs}
        return describe_job(self._settings.identity, session.inputs | more, self.title, tasks)

    def use(self, session: Session, cases: Sequence[Case], max_steps: int | None = None) -> Use:
        settings = without_secrets(plain(self.topology))  # a calibration saves them
        topology = {k: v for k, v in settings.items() if k not in ("graphs", "limit")}
        topology |= {"weights": self._weights} if self._weights else {}
        return replace(session.use([team for _, team in cases], max_steps), topology=topology)


def announce_runs(team: Team, most: int) -> None:
    if team.program:
        _log.warning(f"The program will now run at most {most:,} times, with its tools.")


def _without_answer(task: Task) -> Task:
    if task.kind == "code":
        raise E2camError("fidelity=true compares answers, and programs are graded by their tests.")
    return replace(task, answer="")
