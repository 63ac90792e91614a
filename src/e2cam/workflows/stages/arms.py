"""The arms that `e2cam evaluate` runs side by side, of a team or of a pipeline."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from e2cam.errors import E2camError
from e2cam.evaluation.pipeline_trials import PipelineTrials, have_learned, pipeline_setting
from e2cam.evaluation.plan import (
    EXPLAINER,
    MARKED,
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
from e2cam.graph.team_file import graph_id
from e2cam.hashing import digest, question_digest
from e2cam.io.locks import in_turn
from e2cam.labeling.cam.pipeline import Pipeline
from e2cam.labeling.cam.settings import (
    AnyPipeline,
    CamOptions,
    pipeline_budget,
)
from e2cam.labeling.e2.paper import PaperOptions
from e2cam.labeling.labels import Failure, Label
from e2cam.plugins import Spec, build
from e2cam.pruners.rules import rules_for
from e2cam.runtime.executor import Case
from e2cam.settings import Count, Names, OneOrMany, Paths, UserPath
from e2cam.tasks.task import Task
from e2cam.workflows.command import USUAL_BUDGET, AnyBudgetText
from e2cam.workflows.session import Session
from e2cam.workflows.stages.evaluating import (
    ExplainerSettings,
    evaluate_trials,
    load_explainers,
    use_of,
)
from e2cam.workflows.stages.labelling import AnyLabelerOptions, expect_labelling, label_cases
from e2cam.workflows.stages.workload import (
    Sharded,
    Workload,
    WorkloadSettings,
    announce_runs,
    show_first_task,
)
from e2cam.workflows.tracking import WandbSettings
from e2cam.workflows.train import without_message_passing

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

TWIN, CAUSAL = "no_message_passing", "causal"
_log = logging.getLogger(__name__)


class EvaluateSettings(Sharded, WorkloadSettings, ExplainerSettings):
    command = "evaluate"

    # The output folder of `e2cam train`, or a list with one for each training seed.
    explainer: Annotated[tuple[UserPath, ...], OneOrMany] = ()
    budget: AnyBudgetText = USUAL_BUDGET  # edges and agents to remove; or T0.4, A50 or auto
    max_steps: Count | None = None  # under an adaptive budget: the most calls in sequence
    repeats: Count = 3
    pruners: Names = ()  # besides the usual ones; docs/evaluating.md lists them
    # Your own, as in +pruner.mine._target_=my_package.MyPruner.
    pruner: dict[str, Spec] = Field(default_factory=dict)
    labeler: AnyLabelerOptions = PaperOptions()  # for the causal pruner
    labels: Paths | None = None  # held-out labels: score the explainer against them, with no LLM
    against: Literal["marks"] | None = None  # score against the tasks' marks, with no LLM
    pipeline: AnyPipeline | None = None  # to prune its features in place of a team
    repair: Count | None = None  # with a pipeline: repair so many features of each failed run
    wandb: WandbSettings | None = WandbSettings()

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        if not (self.explainer or (self.against and self.labels)):
            raise E2camError("Give explainer=DIR, the output folder of `e2cam train`.")
        if isinstance(self.labeler, CamOptions):
            raise E2camError("labeler=cam is for `e2cam label`. Leave it out here.")
        if self.pipeline:
            pipeline_budget(self.budget)
        if self.pipeline and self.pruners:
            raise E2camError("`pruners` is for teams. A pipeline has arms of its own.")
        if self.repair and not self.pipeline:
            raise E2camError("`repair` is for pipelines. Add one, as in pipeline=metagpt.")
        rules_for(self.budget, self.rules, has_averages=True)  # refuses a misspelt name at once
        return self

    @property
    def rules(self) -> list[str]:
        return [name for name in self.pruners if name not in (EXPLAINER, MARKED, TWIN, CAUSAL)]


class Evaluation:
    """Construction checks all that needs no call. `tasks` are the whole job's."""

    def __init__(
        self, settings: EvaluateSettings, explainers: list["TrainedExplainer"], tasks: list[Task]
    ) -> None:
        self._settings, self._explainers = settings, explainers
        self._pipeline = settings.pipeline.load(settings.backends) if settings.pipeline else None
        self.workload = workload = Workload.of(settings, "test", tasks, self._pipeline)
        seen = {question_digest(t.statement) for t in tasks} & {*workload.design_questions()}
        if seen and settings.dataset.split_for("test") == "test":
            raise E2camError(
                f"The designer would be tested on {len(seen)} tasks that it is fitted on. Fit it "
                "on others with `e2cam design out=DIR`, and add topology.path=DIR."
            )
        self.session = Session(settings, workload.tasks_to_run)

    @property
    def setting(self) -> Setting:
        settings, dataset = self._settings, self._settings.dataset.title
        if pipeline := self._pipeline:
            budget = "" if settings.repair else str(settings.budget)
            return pipeline_setting(pipeline, self.session.llm_of(pipeline), dataset, budget)
        agents = max(len(team.agents) for _, team in self.workload.largest_cases())
        names = (self.session.team_llm, dataset, settings.topology.title)
        return Setting(*names, agents, str(self._budget), self.workload.measure)

    def measure(self, folder: Path) -> list[Record] | None:
        """None in a dry run, which counts the calls."""
        return self._of_pipeline(self._pipeline) if self._pipeline else self._of_teams(folder)

    def _of_teams(self, folder: Path) -> list[Record] | None:
        settings, explainers = self._settings, self._explainers
        session, workload, card = self.session, self.workload, explainers[0].card
        if settings.topology.name == "program":
            workload.assign(explainers[0].program)
        budget, rule, averages = self._budget, card.pruning, card.role_averages
        asked: dict[Any, None] = dict.fromkeys(settings.pruners)
        if not isinstance(budget, Budget) and (unfit := asked.keys() & {TWIN, CAUSAL}):
            raise E2camError(
                f"The pruner {min(unfit)} needs a budget in percentages, and this one is {budget}. "
                "Leave that pruner out, or give a budget such as E25+N20."
            )
        own = {name: build(spec) for name, spec in settings.pruner.items()}
        rivals = rules_for(
            budget, settings.rules, averages is not None, own, workload.largest_cases()
        )
        learned = averages, card.encoder
        comparison = Comparison(budget, rule, rivals, settings.repeats, settings.seed, *learned)

        twins = self._twins() if TWIN in asked else ()  # first: its labels may be missing
        show_first_task(settings.dataset, workload.tasks)
        cases = workload.cases(session)
        self._check_budget(cases or ())
        pruned: dict[str, Sequence[Sequence[Choice]]] = {}
        if cases:
            pruned |= explainer_arms(explainers, cases, budget)
            pruned |= {TWIN: [choices(twin, cases, budget) for twin in twins]} if twins else {}
            pruned |= {MARKED: marked_arm(cases)} if MARKED in asked else {}
        if CAUSAL in asked and isinstance(budget, Budget):
            assert not isinstance(settings.labeler, CamOptions)
            how = session.team_llm, session.sampling, settings.seed, rule, (budget,)
            labeler = settings.labeler.labeler(settings.dataset.title, *how)
            if cases is None:
                expect_labelling(session, labeler, workload.largest_cases())
            elif labels := label_cases(session, labeler, cases, folder / "causal_labels", settings):
                teams = (team for _, team in cases)
                pruned[CAUSAL] = [
                    [_as_labelled(*pair, budget) for pair in zip(labels, teams, strict=True)]
                ]

        if cases is None or (asked.keys() & {TWIN, CAUSAL}) - pruned.keys():
            trainings = len(explainers)
            arms = trainings * (1 + (TWIN in asked)) + len(asked.keys() & {CAUSAL, MARKED})
            most = (comparison.most_calls(t, arms, trainings) for _, t in workload.largest_cases())
            session.expect("evaluate", sum(map(sum, most)))
            return None
        trials = comparison.plan(cases, pruned)
        announce_runs(cases[0][1], sum(len(t.entries) + t.task.lacks_answer for t in trials))
        return evaluate_trials(session, trials)

    def _check_budget(self, cases: Sequence[Case]) -> None:
        settings, session, explainers = self._settings, self.session, self._explainers
        use = use_of(settings, session, cases, settings.max_steps)
        cuts = [explainer.checked(settings.budget, use) for explainer in explainers]
        # Shards that ran under different calibrations or thresholds must not merge.
        if live := [digest(g.savings)[:12] for e in explainers for g in e.live_gauges]:
            session.inputs["thresholds"] = " ".join(live)
        if settings.budget == AUTO:
            session.inputs["calibrated"] = " ".join(map(str, cuts))
            for calibration in filter(None, (e.calibration for e in explainers)):
                if calibration.budget == NO_PRUNING:
                    session.caveats.warn(
                        "Calibration found no safe budget, so budget=auto prunes nothing."
                    )
                elif (then := calibration.scope.dataset) != settings.dataset.title:
                    session.caveats.warn(
                        f"The budget was calibrated on {then}, and holds only for tasks like those."
                    )

    def _twins(self) -> Sequence["TrainedExplainer"]:
        """Empty in a dry run that lacks one. One shard trains each while the others wait."""
        settings, session, folders = self._settings, self.session, []
        for folder in settings.explainer:
            with nullcontext() if session.dry_run else in_turn(folder / TWIN):
                folders.append(
                    without_message_passing(folder, not session.dry_run, settings.trust_code)
                )
        twins = load_explainers(list(filter(None, folders)), settings.trust_code) * all(folders)
        session.inputs["twins"] = [twin.card.weights_sha256[:12] for twin in twins]
        return twins

    @property
    def _budget(self) -> AnyBudget:
        """It stays `auto` only where the explainers were calibrated to different budgets."""
        cuts = {explainer.resolve(self._settings.budget) for explainer in self._explainers}
        return bounded(cuts.pop() if len(cuts) == 1 else AUTO, self._settings.max_steps)

    def _of_pipeline(self, pipeline: Pipeline) -> list[Record] | None:
        settings, session, explainers = self._settings, self.session, self._explainers
        budget, card = pipeline_budget(settings.budget), explainers[0].card
        session.inputs["pipeline"] = digest(pipeline.plain)[:12]
        tasks = settings.own_tasks(self.workload.tasks)
        trials = PipelineTrials(pipeline, tasks, settings.repeats, settings.seed)
        needed = "responsibility" if settings.repair else "omission"
        if not have_learned(explainers, needed):
            raise E2camError(
                f"The explainer has learned from no label of {needed}. Train it on the output of "
                "`e2cam label labeler=cam`."
            )
        if budget.edges and not settings.repair and not have_learned(explainers, "hiding"):
            raise E2camError(
                "The explainer's labels hid no reading. Use a budget with E0, or label with "
                "labeler.hide_readings=true."
            )
        if not (means := card.feature_means.get(graph_id(pipeline.graph), {})):
            _log.warning("The explainer has not seen this pipeline, so it has no global ranking.")
        if settings.repair:
            calls = trials.most_repair_calls(len(explainers))
            work = partial(
                trials.repairs, settings.repair, means.get("responsibility", {}), explainers
            )
        else:
            calls = trials.most_pruning_calls(len(explainers))
            work = partial(trials.pruning, budget, card.pruning, means, explainers)
        if session.dry_run:
            session.expect("evaluate", calls)
            return None
        return session.run("Evaluating", calls, work)


def _as_labelled(label: Label, team: Team, budget: Budget) -> Team | Failure:
    if label.failure:
        return label.failure
    kept = label.subgraphs[str(budget)]
    return team.keeping(kept.nodes, (label.edges[index].edge for index in kept.edges))
