"""The tasks that a stage works on, and the teams that go with them."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from e2cam.designers.options import DesignerOptions
from e2cam.designers.topology import AnyTopology, OwnTopology, Topology, pinning, propose_all
from e2cam.errors import E2camError
from e2cam.evaluation.results import Measure
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id
from e2cam.hashing import digest, question_digest
from e2cam.io.console import say
from e2cam.labeling.cam.pipeline import Pipeline
from e2cam.labeling.cam.settings import code_tasks
from e2cam.proxy.program import Program
from e2cam.runtime.executor import Case
from e2cam.settings import Count, Whole
from e2cam.sharding.shard import Shard
from e2cam.sharding.shard_file import describe_job
from e2cam.tasks.datasets.benchmarks import Split
from e2cam.tasks.datasets.sources import AnyDataset, Command, Dataset, TaskFile
from e2cam.tasks.task import Task, describe_task
from e2cam.workflows.session import Session, SessionSettings
from e2cam.workflows.stages.designing import StoredDesigner

_log = logging.getLogger(__name__)


class CaseSettings(SessionSettings):
    dataset: AnyDataset
    topology: AnyTopology

    @property
    def tester(self) -> Command | None:
        return self.codereval_command or getattr(self.dataset, "command", None)


class WorkloadSettings(CaseSettings):
    seed: int = 0
    fidelity: bool = False  # true: ignore the answers, and measure agreement with the whole team


class Sharded(SessionSettings):
    shards: Count = 1  # split the tasks into this many shards
    shard: Whole | None = None  # the one to run, from 0; or all, as in -m 'shard=range(8)'

    @property
    def own_shard(self) -> Shard | None:
        return None if self.shard is None else Shard(self.shard, self.shards)

    @model_validator(mode="after")
    def _check_shard(self) -> Self:
        count = self.shards
        if self.shard is None and count > 1:
            raise E2camError(
                f"shards={count} needs shard=K, from 0 to {count - 1}. To run them all, add: "
                f"-m 'shard=range({count})'"
            )
        if self.shard is not None and self.shard >= count:
            raise E2camError(
                f"There is no shard={self.shard} of shards={count}. They are numbered from 0."
            )
        return self

    def job(self, session: Session, title: str, tasks: Sequence[Task]) -> dict[str, Any]:
        return describe_job(self.identity, session.inputs, title, tasks)


class Workload:
    """Construction loads and checks all that needs no call. `tasks` are the whole job's."""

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
        if fidelity and settings.grader:
            raise E2camError("fidelity=true hides the answers from your grader. Give only one.")
        self._loaded = tasks or dataset.load(dataset.split_for(usual_split))[: settings.limit]
        self.tasks = list(map(_without_answer, self._loaded)) if fidelity else self._loaded
        lacking = [task for task in self.tasks if task.lacks_answer and not settings.grader]
        if 0 < len(lacking) < len(self.tasks):
            raise E2camError(
                f"Task {lacking[0].id} has no answer, and others have one. Fill it in, or ignore "
                "all answers with fidelity=true."
            )
        self.measure: Measure = "agreement" if lacking else "accuracy"
        self._shard = settings.own_shard
        self._keep = getattr(settings, "keep", ())
        self._is_test = usual_split == "test"
        self._cases: list[Case] | None = None
        self._fitting: StoredDesigner | None = None
        self._weights = ""  # of its designer, once that is loaded
        if isinstance(topology, DesignerOptions):
            self._fitting = StoredDesigner(topology, dataset, settings.sampling)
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
            code_tasks(workload.tasks)
        return workload

    @property
    def title(self) -> str:
        return f"{self.dataset.title}-{self.topology.title}"

    @property
    def tasks_to_run(self) -> list[Task]:
        """With those of a designer's fit."""
        return self._loaded + (self._fitting.tasks if self._fitting else [])

    @property
    def most_design_calls(self) -> int:
        fitting = self._fitting
        return fitting.options.most_calls(fitting.tasks) if fitting and fitting.tasks else 0

    def assign(self, team: Team) -> None:
        """A program's, from its survey or its explainer."""
        from e2cam.proxy.running import run_by  # aiohttp is slow to import

        assert isinstance(self.topology, Program)
        self._cases = list(zip(self.tasks, repeat(run_by(self.topology, team))))

    def design_questions(self) -> Collection[str]:
        """Digests of those that a learned designer was, or will be, fitted on."""
        return self._fitting.questions() if self._fitting else ()

    def designer_folder(self, session: Session) -> Path | None:
        return self._fitting.folder(session) if self._fitting else None

    def inputs(self, session: Session) -> str:
        """A digest of the tasks, models and teams. A designer stands for its teams."""
        teams: object = [graph_id(team) for team in dict.fromkeys(t for _, t in self._cases or ())]
        if self._fitting:
            teams = self._fitting.folder(session).name, self._weights, self._fitting.graphs
        models = session.team_llm, str(session.prices), session.judges
        return digest([task.plain for task in self.tasks], teams, models)

    def cases(self, session: Session) -> Sequence[Case] | None:
        """Those of `all_cases` that this process runs."""
        cases = self.all_cases(session)
        return None if cases is None else own_cases(self._shard, pinning(cases, self._keep))

    def all_cases(self, session: Session) -> Sequence[Case] | None:
        """None only in a dry run, where the designer has yet to be fitted."""
        session.check(self._cases or ())
        if self._cases is None and self._fitting and (designer := self._fitting.designer(session)):
            fitted_on = set(designer.card.questions)
            seen = sum(question_digest(task.statement) in fitted_on for task in self.tasks)
            if seen and self._is_test:
                session.caveats.warn(
                    f"The designer was fitted on {seen} of these tasks. To avoid that, fit one on "
                    "others with `e2cam design`, and give its folder as topology.path."
                )
            designer.prepare(self.tasks)
            self._cases = propose_all(designer.propose, self.tasks, self._fitting.graphs)
            # Not its teams: on another processor, rounding may flip an edge of another's task.
            weights = self._weights = designer.card.weights_sha256[:12]
            session.inputs["designer"] = {"weights": weights, "graphs": self._fitting.graphs}
        elif self._shard and self._cases and not self._fitting:
            session.inputs["teams"] = digest([graph_id(team) for _, team in self._cases])[:12]
        return self._cases

    def largest_cases(self) -> Sequence[Case]:
        """Stand-ins that cost at least as much as the cases will."""
        return own_cases(self._shard, self._stand_ins if self._cases is None else self._cases)

    @cached_property
    def _stand_ins(self) -> list[Case]:
        assert self._fitting is not None
        largest, shared = self._fitting.options.largest_team, dict[Team, Team]()
        teams = (shared.setdefault(team, team) for team in map(largest, self.tasks))
        return list(zip(self.tasks, teams, strict=True)) * self._fitting.graphs


def show_first_task(dataset: Dataset, tasks: Sequence[Task]) -> None:
    """Of a user's file, which may have been misread."""
    if isinstance(dataset, TaskFile):
        say(describe_task(tasks[0]))


def announce_runs(team: Team, most: int) -> None:
    if team.program:
        _log.warning(f"The program will now run at most {most:,} times, with its tools.")


def _without_answer(task: Task) -> Task:
    if task.kind == "code":
        raise E2camError("fidelity=true compares answers, and programs are graded by their tests.")
    return replace(task, answer="")


def own_cases(shard: Shard | None, cases: Sequence[Case]) -> Sequence[Case]:
    return [cases[i] for i in shard.places(task.id for task, _ in cases)] if shard else cases
