"""E2-Explainer's protocol: run the intact team M times, and M times without each single part."""

from dataclasses import dataclass

from e2cam.attribution.labels import Conditions, Derivation, Failure, Label
from e2cam.attribution.utility import Measurements
from e2cam.graph.team import Edge, Team
from e2cam.graph.team_file import graph_id, team_to_dict
from e2cam.llm.backend import CallFailedError
from e2cam.runtime.concurrency import all_or_none
from e2cam.runtime.executor import Run
from e2cam.runtime.prompts import wording_digest
from e2cam.runtime.runner import Runner
from e2cam.tasks.grading import GRADER_VERSION
from e2cam.tasks.task import Task

_Removed = Edge | str | None  # an edge, an agent's id, or nothing


@dataclass(frozen=True)
class PaperLabeler:
    dataset: str
    conditions: Conditions
    derivation: Derivation = Derivation()

    def runs(self, task: Task, team: Team) -> list[Run]:
        return [run for runs in self._plan(task, team).values() for run in runs]

    def blank(self, task: Task, team: Team) -> Label:
        """The label with all that is known before any call."""
        return Label(
            task_id=task.id,
            graph_id=graph_id(team),
            status="ok",
            dataset=self.dataset,
            question=task.statement,
            team=team_to_dict(team),
            inputs=wording_digest(task, team),
            conditions=self.conditions,
            grader=GRADER_VERSION,
        )

    def is_complete(self, label: Label) -> bool:
        """Whether a stored label holds every outcome that this labeler needs."""
        if label.status != "ok" or label.grader < GRADER_VERSION:
            return False
        return not self._removes_agents(len(label.nodes)) or all(n.outcomes for n in label.nodes)

    def derived_again(self, label: Label) -> Label:
        return self.derivation.fill(label, label.measurements())

    async def label(self, task: Task, team: Team, runner: Runner) -> Label:
        blank, plan = self.blank(task, team), self._plan(task, team)
        try:
            # One failure voids the label, so its remaining calls are not worth sending.
            results = await all_or_none(
                all_or_none(map(runner.run, runs)) for runs in plan.values()
            )
        except CallFailedError as error:
            return blank.model_copy(update={"status": "failed", "failure": Failure.of(error)})
        outcomes = {
            removed: [outcome for outcome, _ in graded]
            for removed, graded in zip(plan, results, strict=True)
        }
        measured = Measurements(
            team,
            baseline=outcomes[None],
            without_edge={edge: outcomes[edge] for edge in team.edges},
            without_agent={a: outcomes[a] for a in team.agent_ids if a in outcomes},
        )
        _, first_trace = results[0][0]
        replies = {
            agent: tuple(first_trace.replies[agent, index].text for index in range(team.rounds))
            for agent in team.agent_ids
        }
        return self.derivation.fill(blank.model_copy(update={"replies": replies}), measured)

    def _removes_agents(self, team_size: int) -> bool:
        return self.derivation.utility.nodes == "removal" and team_size > 1

    def _plan(self, task: Task, team: Team) -> dict[_Removed, list[Run]]:
        variants: dict[_Removed, Team] = {None: team}
        variants.update({edge: team.without_edge(edge) for edge in team.edges})
        if self._removes_agents(len(team.agents)):
            variants.update({agent: team.without_agent(agent) for agent in team.agent_ids})
        conditions, plan = self.conditions, {}
        for removed, variant in variants.items():
            apart = () if conditions.paired else (graph_id(variant),)
            plan[removed] = [
                Run(variant, task, ("label", conditions.seed, repetition, *apart))
                for repetition in range(conditions.repetitions)
            ]
        return plan
