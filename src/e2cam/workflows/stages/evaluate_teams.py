"""Evaluating teams."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from e2cam.errors import E2camError
from e2cam.evaluation.plan import (
    MARKED,
    UNPRUNED,
    Choice,
    Comparison,
    choices,
    explainer_arms,
    marked_arm,
)
from e2cam.evaluation.records import Record
from e2cam.evaluation.results import Setting
from e2cam.graph.budget import AUTO, NO_PRUNING, AnyBudget, Budget, bounded
from e2cam.graph.team import Team
from e2cam.hashing import digest, question_digest
from e2cam.io.locks import in_turn
from e2cam.labeling.cam.options import CamOptions
from e2cam.labeling.labels import Failure, Label
from e2cam.plugins import build
from e2cam.pruners.rules import rules_for
from e2cam.runtime.executor import Case
from e2cam.tasks.task import Task
from e2cam.workflows.session import Session
from e2cam.workflows.stages.evaluate_settings import CAUSAL, TWIN, EvaluateSettings
from e2cam.workflows.stages.evaluating import (
    evaluate_trials,
    expect_evaluation,
    load_explainers,
    use_of,
)
from e2cam.workflows.stages.labelling import expect_labelling, label_cases
from e2cam.workflows.stages.programs import announce_runs
from e2cam.workflows.stages.training import without_message_passing
from e2cam.workflows.stages.workload import Workload, show_first_task

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer


class TeamEvaluation:
    reference: str = UNPRUNED

    def __init__(self, settings: EvaluateSettings, tasks: list[Task]) -> None:
        self._settings = settings
        self._workload = workload = Workload.of(settings, "test", tasks)
        self.title, self.tasks = workload.title, workload.tasks
        self.tasks_to_run = workload.tasks_to_run
        seen = {question_digest(t.statement) for t in self.tasks} & {*workload.design_questions()}
        if seen and settings.dataset.split_for("test") == "test":
            raise E2camError(
                f"The designer would be tested on {len(seen)} tasks that it is fitted on. Fit it "
                "on others with `e2cam design out=DIR`, and add topology.path=DIR."
            )

    def setting(self, session: Session, explainers: Sequence["TrainedExplainer"]) -> Setting:
        settings = self._settings
        agents = max(len(team.agents) for _, team in self._workload.largest_cases())
        names = (session.team_llm, settings.dataset.title, settings.topology.title)
        return Setting(*names, agents, str(self._budget(explainers)), self._workload.measure)

    def measure(
        self, session: Session, explainers: Sequence["TrainedExplainer"], folder: Path
    ) -> list[Record] | None:
        """None in a dry run."""
        settings, workload = self._settings, self._workload
        if settings.topology.name == "program":
            workload.assign(explainers[0].program)
        budget, rule = self._budget(explainers), explainers[0].card.pruning
        sampling, trainings = settings.sampling, len(explainers)
        asked: dict[Any, None] = dict.fromkeys(settings.pruners)
        if not isinstance(budget, Budget) and (unfit := asked.keys() & {TWIN, CAUSAL}):
            raise E2camError(
                f"The pruner {min(unfit)} needs a budget in percentages, and this one is {budget}. "
                "Leave that pruner out, or give a budget such as E25+N20."
            )
        averages = explainers[0].card.role_averages
        own = {name: build(spec) for name, spec in settings.pruner.items()}
        rivals = rules_for(
            budget, settings.rules, averages is not None, own, workload.largest_cases()
        )
        learned = averages, explainers[0].card.encoder
        comparison = Comparison(budget, rule, rivals, settings.repeats, settings.seed, *learned)

        twins = self._twins(session) if TWIN in asked else ()  # first: its labels may be missing
        show_first_task(settings.dataset, self.tasks)
        cases = workload.cases(session)
        self._check_budget(session, explainers, cases or ())
        pruned: dict[str, Sequence[Sequence[Choice]]] = {}
        if cases:
            pruned |= explainer_arms(explainers, cases, budget)
            pruned |= {TWIN: [choices(twin, cases, budget) for twin in twins]} if twins else {}
            pruned |= {MARKED: marked_arm(cases)} if MARKED in asked else {}
        if CAUSAL in asked and isinstance(budget, Budget):
            assert not isinstance(settings.labeler, CamOptions)
            labeler = settings.labeler.labeler(
                settings.dataset.title, session.team_llm, sampling, settings.seed, rule, (budget,)
            )
            if cases is None:
                expect_labelling(session, labeler, workload.largest_cases())
            elif labels := label_cases(session, labeler, cases, folder / "causal_labels", settings):
                teams = (team for _, team in cases)
                pruned[CAUSAL] = [
                    [_as_labelled(*pair, budget) for pair in zip(labels, teams, strict=True)]
                ]

        if cases is None or (asked.keys() & {TWIN, CAUSAL}) - pruned.keys():
            arms = trainings * (1 + (TWIN in asked)) + len(asked.keys() & {CAUSAL, MARKED})
            expect_evaluation(session, comparison, workload.largest_cases(), arms, trainings)
            return None
        trials = comparison.plan(cases, pruned)
        announce_runs(cases[0][1], sum(len(t.entries) + t.task.lacks_answer for t in trials))
        return evaluate_trials(session, trials, sampling)

    def _check_budget(
        self, session: Session, explainers: Sequence["TrainedExplainer"], cases: Sequence[Case]
    ) -> None:
        settings = self._settings
        use = use_of(settings, session, cases, settings.max_steps)
        cuts = [explainer.checked(settings.budget, use) for explainer in explainers]
        # Shards that ran under different calibrations or thresholds must not merge.
        if live := [digest(g.savings)[:12] for e in explainers for g in e.live_gauges]:
            session.inputs["thresholds"] = " ".join(live)
        if settings.budget == AUTO:
            session.inputs["calibrated"] = " ".join(map(str, cuts))
            for calibration in filter(None, (e.calibration for e in explainers)):
                if calibration.budget == NO_PRUNING:
                    session.warn("Calibration found no safe budget, so budget=auto prunes nothing.")
                elif (then := calibration.scope.dataset) != settings.dataset.title:
                    session.warn(
                        f"The budget was calibrated on {then}, and holds only for tasks like those."
                    )

    def _twins(self, session: Session) -> Sequence["TrainedExplainer"]:
        """Empty in a dry run that lacks one. One shard trains each while the others wait."""
        settings, folders = self._settings, []
        for folder in settings.explainer:
            with nullcontext() if session.dry_run else in_turn(folder / TWIN):
                folders.append(
                    without_message_passing(folder, not session.dry_run, settings.trust_code)
                )
        twins = load_explainers(list(filter(None, folders)), settings.trust_code) * all(folders)
        session.inputs["twins"] = [twin.card.weights_sha256[:12] for twin in twins]
        return twins

    def _budget(self, explainers: Sequence["TrainedExplainer"]) -> AnyBudget:
        """It stays `auto` only where the explainers were calibrated to different budgets."""
        cuts = {explainer.resolve(self._settings.budget) for explainer in explainers}
        return bounded(cuts.pop() if len(cuts) == 1 else AUTO, self._settings.max_steps)


def _as_labelled(label: Label, team: Team, budget: Budget) -> Team | Failure:
    if label.failure:
        return label.failure
    kept = label.subgraphs[str(budget)]
    return team.keeping(kept.nodes, (label.edges[index].edge for index in kept.edges))
