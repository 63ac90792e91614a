"""The arms that `e2cam evaluate` runs side by side, of a team or of a pipeline."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, model_validator

from e2cam.errors import E2camError
from e2cam.evaluation.pipeline_trials import PipelineTrials, pipeline_setting
from e2cam.evaluation.plan import (
    EXPLAINER,
    MARKED,
    STATIC,
    UNPRUNED,
    Comparison,
    Trial,
    choices,
    explainer_arms,
    marked_arm,
)
from e2cam.evaluation.records import Record
from e2cam.evaluation.results import Setting
from e2cam.evaluation.trials import run_trials
from e2cam.graph.budget import AUTO, NO_PRUNING, AnyBudget, Budget, bounded
from e2cam.graph.team import Team
from e2cam.io.locks import in_turn
from e2cam.labeling.cam.settings import AnyPipeline, CamOptions, pipeline_budget
from e2cam.labeling.e2.paper import PaperOptions
from e2cam.labeling.labels import Failure, Label
from e2cam.plugins import Spec, build
from e2cam.pruners.rules import RULES, rules_for
from e2cam.runtime.run import Case
from e2cam.settings import Count, Names, OneOrMany, UserPath
from e2cam.workflows.command import PruningSettings
from e2cam.workflows.label import AnyLabelerOptions, expect_labelling, label_cases
from e2cam.workflows.session import Session, Sharded
from e2cam.workflows.train import without_message_passing
from e2cam.workflows.workload import Workload, WorkloadSettings, announce_runs

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

TWIN, CAUSAL = "no_message_passing", "causal"
_OUR_ARMS = {UNPRUNED, EXPLAINER, STATIC, MARKED, TWIN, CAUSAL, *RULES}
Explainers = Sequence["TrainedExplainer"]


class ArmSettings(Sharded, WorkloadSettings, PruningSettings):
    # The output folder of `e2cam train`, or a list with one for each training seed.
    explainer: Annotated[tuple[UserPath, ...], OneOrMany] = ()
    max_steps: Count | None = None  # under an adaptive budget: the most calls in sequence
    repeats: Count = 3
    pruners: Names = ()  # besides the usual ones; docs/evaluating.md lists them
    # Your own, as in +pruner.mine._target_=my_package.MyPruner.
    pruner: dict[str, Spec] = Field(default_factory=dict)
    labeler: AnyLabelerOptions = PaperOptions()  # for the causal pruner
    pipeline: AnyPipeline | None = None  # to prune its features in place of a team
    repair: Count | None = None  # with a pipeline: repair so many features of each failed run

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        if isinstance(self.labeler, CamOptions):
            raise E2camError("labeler=cam is for `e2cam label`. Leave it out here.")
        if self.pipeline:
            pipeline_budget(self.budget)
        if self.pipeline and self.pruners:
            raise E2camError("`pruners` is for teams. A pipeline has arms of its own.")
        if self.repair and not self.pipeline:
            raise E2camError("`repair` is for pipelines. Add one, as in pipeline=metagpt.")
        if taken := self.pruner.keys() & _OUR_ARMS:
            raise E2camError(f"pruner.{min(taken)} would replace one of our rows. Rename it.")
        rules_for(self.budget, self.rules, has_averages=True)  # refuses a misspelt name at once
        return self

    @property
    def rules(self) -> list[str]:
        return [name for name in self.pruners if name not in (EXPLAINER, MARKED, TWIN, CAUSAL)]

    def comparison(
        self, explainers: Explainers, budget: AnyBudget, cases: Sequence[Case]
    ) -> Comparison:
        card, own = explainers[0].card, {name: build(spec) for name, spec in self.pruner.items()}
        for name in (name for name in own if not hasattr(own[name], "prune")):
            raise E2camError(f"pruner.{name} is no pruner. Give its class a method prune(case).")
        rivals = rules_for(budget, self.rules, card.role_averages is not None, own, cases)
        learned = card.role_averages, card.encoder
        return Comparison(budget, card.pruning, rivals, self.repeats, self.seed, *learned)


def run_arms(
    settings: ArmSettings,
    session: Session,
    explainers: Explainers,
    workload: Workload,
    folder: Path,
) -> tuple[Setting, list[Record]]:
    """A dry run counts the calls, and gets no records. Nor does a shard that has no task."""
    dataset, tasks = workload.dataset.title, settings.own_tasks(workload.tasks)
    if pipeline := workload.pipeline:
        trials = PipelineTrials(pipeline, tasks, settings.repeats, settings.seed)
        shares = pipeline_budget(settings.budget)
        calls, work = trials.by_explainers(explainers, shares, settings.repair)
        session.expect("evaluate", calls)
        records = [] if session.dry_run else session.run("Evaluating", calls, work)
        shown = "" if settings.repair else str(shares)
        return pipeline_setting(pipeline, session.llm_of(pipeline), dataset, shown), records
    # It stays `auto` only where the explainers were calibrated to different budgets.
    cuts = {explainer.resolve(settings.budget) for explainer in explainers}
    budget = bounded(cuts.pop() if len(cuts) == 1 else AUTO, settings.max_steps)
    records = _of_teams(settings, session, explainers, workload, budget, folder) if tasks else []
    agents = max((len(team.agents) for _, team in workload.largest_cases()), default=0)
    names = session.team_llm, dataset, workload.topology.title
    return Setting(*names, agents, str(budget), workload.measure), records


def _of_teams(
    settings: ArmSettings,
    session: Session,
    explainers: Explainers,
    workload: Workload,
    budget: AnyBudget,
    folder: Path,
) -> list[Record]:
    asked = set(settings.pruners)
    if not isinstance(budget, Budget) and (unfit := asked & {TWIN, CAUSAL}):
        raise E2camError(
            f"The pruner {min(unfit)} needs a budget in percentages, and this one is {budget}. "
            "Leave that pruner out, or give a budget such as E25+N20."
        )
    largest = workload.largest_cases()
    comparison = settings.comparison(explainers, budget, largest)

    twins = _twins(settings, session) if TWIN in asked else []  # first: its labels may be missing
    cases = workload.cases(session) or ()
    for explainer in explainers:
        explainer.checked(settings.budget, workload.use(session, cases, settings.max_steps))
    if settings.budget == AUTO:
        _warn_of_calibrations(explainers, settings.dataset.title, session)
    pruned = explainer_arms(explainers, cases, budget) if cases else {}
    if twins and cases:
        pruned[TWIN] = [choices(twin, cases, budget) for twin in twins]
    if MARKED in asked:
        pruned[MARKED] = marked_arm(cases)
    if CAUSAL in asked:
        assert isinstance(budget, Budget)
        assert not isinstance(settings.labeler, CamOptions)
        how = session.team_llm, session.sampling, settings.seed, comparison.rule, (budget,)
        labeler = settings.labeler.labeler(settings.dataset.title, *how)
        if not cases:
            expect_labelling(session, labeler, largest)
        elif labelled := label_cases(session, labeler, cases, folder / "causal_labels"):
            pairs = zip(labelled[0], cases, strict=True)
            pruned[CAUSAL] = [[_as_labelled(label, team, budget) for label, (_, team) in pairs]]

    if not cases or (asked & {TWIN, CAUSAL}) - pruned.keys():  # a dry run that lacks some teams
        arms = len(explainers) * (1 + (TWIN in asked)) + len(asked & {CAUSAL, MARKED})
        most = (comparison.most_calls(t, arms, len(explainers)) for _, t in cases or largest)
        session.expect("evaluate", sum(map(sum, most)))
        return []
    trials = comparison.plan(cases, pruned)
    announce_runs(cases[0][1], sum(len(t.entries) + t.task.lacks_answer for t in trials))
    return evaluate_trials(session, trials)


def evaluate_trials(session: Session, trials: Sequence[Trial]) -> list[Record]:
    """A dry run counts the calls, and gets no records."""
    runs = [run for trial in trials for run in trial.known_runs]
    other_calls = sum(trial.most_other_calls for trial in trials)
    if session.dry_run:
        session.forecast("evaluate", runs, session.sampling)
        session.expect("evaluate", other_calls)
        return []
    requests = other_calls + sum(run.team.calls for run in runs)
    return session.run("Evaluating", requests, partial(run_trials, trials))


def _warn_of_calibrations(explainers: Explainers, dataset: str, session: Session) -> None:
    for calibration in filter(None, (explainer.calibration for explainer in explainers)):
        if calibration.budget == NO_PRUNING:
            session.caveats.warn("Calibration found no safe budget, so budget=auto prunes nothing.")
        elif (then := calibration.scope.dataset) != dataset:
            session.caveats.warn(
                f"The budget was calibrated on {then}, and holds only for tasks like those."
            )


def _twins(settings: ArmSettings, session: Session) -> Explainers:
    """None of them in a dry run that lacks one. One shard trains each while the others wait."""
    twins = []
    for folder in settings.explainer:
        with session.locked(folder / TWIN, in_turn):
            twin = without_message_passing(folder, not session.dry_run, settings.trust_code)
        if twin is None:
            return []
        twins.append(twin)
    session.inputs["twins"] = [twin.card.weights_sha256[:12] for twin in twins]
    return twins


def _as_labelled(label: Label, team: Team, budget: Budget) -> Team | Failure:
    if label.failure:
        return label.failure
    kept = label.subgraphs[str(budget)]
    return team.keeping(kept.nodes, (label.edges[index].edge for index in kept.edges))
