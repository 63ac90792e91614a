"""The comparisons of CAM's applications, each on one pipeline and data set.

In a dry run they count their calls, and give no cell.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from e2cam.evaluation.hybrid import suggest_backends
from e2cam.evaluation.pipeline_predictions import predicted_omission, predicted_responsibility
from e2cam.evaluation.pipeline_trials import REPAIR_ARMS
from e2cam.evaluation.plan import EXPLAINER
from e2cam.evaluation.ranking import Ranking
from e2cam.evaluation.results import Cell
from e2cam.experiments.tables.cam_stages import CamStages
from e2cam.experiments.tables.experiment import CamTable, Experiment
from e2cam.labeling.cam.analysis import tells_apart
from e2cam.labeling.cam.pipeline import Pipeline
from e2cam.runtime.runner import DEFAULT_BACKEND

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer


@dataclass(frozen=True)
class CamComparisons:
    stages: CamStages
    settings: Experiment
    table: CamTable
    pipeline: Pipeline
    dataset: str

    def pruning(self, explainers: Sequence["TrainedExplainer"] | None) -> Iterator[Cell]:
        """`explainers` is None where a dry run has none yet."""
        ranking, trials = (
            self._ranking(self.pipeline),
            self.stages.trials(self.pipeline, self.dataset),
        )
        for budget in dict.fromkeys(self.table.budgets):
            calls = trials.most_pruning_calls(self._count(explainers))
            if self._ready(ranking, calls, bool(explainers)) and ranking:
                scores = predicted_omission(explainers or (), trials, budget)
                work = partial(trials.pruning, budget, self.settings.pruning, ranking.means, scores)
                setting = self.stages.setting(self.pipeline, self.dataset, str(budget))
                yield self.stages.evaluate(setting, calls, work)

    def repair(self, explainers: Sequence["TrainedExplainer"] | None) -> Iterator[Cell]:
        trials = self.stages.trials(self.pipeline, self.dataset)
        calls = trials.most_repair_calls(self._count(explainers))
        if ranking := self._ready(self._ranking(self.pipeline), calls, bool(explainers)):
            predicted = predicted_responsibility(explainers or (), trials)
            shares, count = ranking.responsibility, self.table.repaired
            work = partial(trials.repairs, count, shares, predicted)
            unused = {EXPLAINER: not predicted, "responsibility": not tells_apart(shares)}
            arms = [arm for arm in REPAIR_ARMS if not unused.get(arm)]
            setting = self.stages.setting(self.pipeline, self.dataset)
            yield self.stages.evaluate(setting, calls, work, arms)

    def consistency(self) -> Iterator[Cell]:
        trials = self.stages.trials(self.pipeline, self.dataset)
        calls = trials.most_calls(3, extra_calls=self.table.pairs + self.pipeline.most_calls)
        if ranking := self._ready(self._ranking(self.pipeline), calls):
            pairs = [pair for pair, _ in ranking.pairs()[: self.table.pairs]]
            if not pairs:
                self._leave_out("no features fail together")
                return
            setting = self.stages.setting(self.pipeline, self.dataset)
            yield self.stages.evaluate(setting, calls, partial(trials.checks, pairs))

    def hybrid(self) -> Iterator[tuple[Cell, Pipeline]]:
        stages, names = self.stages, [DEFAULT_BACKEND, *self.settings.backends]
        uniform = {name: self.pipeline.wholly_on(name) for name in names}
        rankings = {name: r for name, whole in uniform.items() if (r := self._ranking(whole))}
        calibration = stages.trials(self.pipeline, self.dataset, "calibration")
        trials = stages.trials(self.pipeline, self.dataset)
        choosing = calibration.most_calls(len(names) * self.table.stages)
        calls = trials.most_calls(len(names) + 1)
        if stages.session.dry_run:
            stages.session.expect("evaluate", choosing + calls)
            return
        choose = partial(suggest_backends, rankings, calibration, self.table.stages)
        suggested, failures = stages.session.run(
            "Choosing", choosing, choose, stages.session.sampling
        )
        stages.failures += failures
        arms = {f"all_{name}": whole for name, whole in uniform.items()} | {"suggested": suggested}
        setting = replace(
            stages.setting(self.pipeline, self.dataset), llm=stages.session.describe(names)
        )
        yield stages.evaluate(setting, calls, partial(trials.variants, arms)), suggested

    def _ranking(self, pipeline: Pipeline) -> Ranking | None:
        labels = self.stages.labels(pipeline, self.dataset)
        return Ranking(pipeline, labels) if labels else None

    def _ready(
        self, ranking: Ranking | None, most_calls: int, has_explainers: bool = False
    ) -> Ranking | None:
        if self.stages.session.dry_run:
            self.stages.session.expect("evaluate", most_calls)
            return None
        if ranking and not (has_explainers or tells_apart(ranking.responsibility)):
            self._leave_out("no feature is more responsible than another")
            return None
        return ranking

    def _leave_out(self, reason: str) -> None:
        name = f"{self.pipeline.name} on {self.dataset}"
        self.stages.left_out[f"{name} is not compared: on its calibration split, {reason}."] = None

    def _count(self, explainers: Sequence["TrainedExplainer"] | None) -> int:
        return self.settings.training_seeds if explainers is None else len(explainers)
