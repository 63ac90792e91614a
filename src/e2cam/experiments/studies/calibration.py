"""Does calibration keep its promise, and how much of the possible saving does it find?

Tasks are drawn from a pool whose exact accuracies are known, so each budget's true loss is too.
"""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from math import tanh
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from e2cam.evaluation.budget_trials import BudgetTrials
from e2cam.evaluation.safe_budget import Choice, Paired, Promise, choose_budget
from e2cam.experiments.studies.labelling import Row, random_cases
from e2cam.graph.budget import BUDGET_GRID, NO_PRUNING, Cut
from e2cam.graph.pruning import PruningRule, Scores, prune
from e2cam.graph.team import Team
from e2cam.hashing import derive_seed
from e2cam.llm.calls import Sampling
from e2cam.runtime.blocking import block_on
from e2cam.runtime.executor import Run, execute
from e2cam.simulation.backend import SimulatedBackend
from e2cam.simulation.exact import exact_accuracy
from e2cam.simulation.world import World
from e2cam.tasks.task import Task

_THRESHOLDS, _CONFIDENCE = 7, 0.95  # the command's defaults, as a limit of 1 point is
_JUST_PAST = 0.01  # points
_NOISE = 0.2
# How much of an edge's and of an agent's exact effect shows in its score.
_EXPLAINERS = {
    "good": (1.0, 1.0),
    "weak": (0.25, 0.25),
    "wrong on agents": (1.0, -1.0),
    "chance": (0.0, 0.0),
}


def rows(
    world: World, tasks: int = 5000, calibrations: int = 200, pool_size: int = 200
) -> Iterator[Row]:
    for explainer in _EXPLAINERS:
        pool = _Pool(world, explainer, pool_size)
        scenarios = {"1 point": (pool.candidates, 1.0)}
        if tempting := pool.most_tempting():
            limit = pool.loss(tempting) - _JUST_PAST
            scenarios["just past"] = (pool.candidates, limit)
            scenarios["just past, alone"] = ([tempting], limit)
        for name, scenario in scenarios.items():
            figures = _repeat(pool, *scenario, tasks, calibrations)
            yield {"explainer": explainer, "scenario": name, **figures}


def _repeat(
    pool: "_Pool", candidates: Sequence[Cut], limit: float, tasks: int, calibrations: int
) -> Row:
    promise, choices, naive = Promise(limit, _CONFIDENCE), list[Choice](), list[Cut]()
    for index in range(calibrations):
        sample = pool.sample(tasks, derive_seed(pool.name, limit, len(candidates), index))
        choices.append(choose_budget(candidates, tasks, sample.measure, promise))
        seemingly_safe = [b for b in candidates if 100 * sample.losses[b].mean() <= limit]
        naive.append(max(seemingly_safe, key=pool.saving, default=NO_PRUNING))
    best = max([0.0, *(pool.saving(b) for b in candidates if pool.loss(b) <= limit)])
    savings = [pool.saving(choice.budget) for choice in choices]
    runs = fmean(sum(finding.tasks for finding in choice.findings) for choice in choices)
    return {
        "max_drop": limit,
        "candidates": len(candidates),
        "tasks": tasks,
        "calibrations": calibrations,
        "broken": sum(pool.loss(choice.budget) > limit for choice in choices),
        "broken_by_observed_loss": sum(pool.loss(budget) > limit for budget in naive),
        "tokens_saved": fmean(savings),
        "best_valid_saved": best,
        "share_of_best": fmean(savings) / best if best else None,
        "runs_sent": 100 * runs / (len(candidates) * tasks),
    }


class _NoisyEffects:
    """Stands in for an explainer: it scores each part by its exact effect, plus normal noise."""

    def __init__(self, world: World, tasks: Sequence[Task], name: str) -> None:
        self._world, self._weights = world, _EXPLAINERS[name]
        self._tasks = {task.statement: task for task in tasks}
        self._scores = cache(self._noisy)

    def score(self, teams: Sequence[Team], questions: Sequence[str], budget: Cut) -> list[Scores]:
        return list(map(self._scores, teams, questions))

    def prune(self, teams: Sequence[Team], questions: Sequence[str], budget: Cut) -> list[Team]:
        pairs = zip(teams, self.score(teams, questions, budget), strict=True)
        return [prune(team, scores, budget, PruningRule()) for team, scores in pairs]

    def _noisy(self, team: Team, question: str) -> Scores:
        world, task = self._world, self._tasks[question]
        whole, noise = exact_accuracy(world, team, task), random.Random(derive_seed(question))

        def score(without: Team, weight: float) -> float:
            effect = whole - exact_accuracy(world, without, task)
            return (1 + tanh(weight * effect + noise.gauss(0, _NOISE))) / 2

        edges, agents = self._weights
        return Scores(
            {agent: score(team.without_agent(agent), agents) for agent in team.agent_ids},
            {edge: score(team.without_edge(edge), edges) for edge in team.edges},
        )


@dataclass(frozen=True)
class _Sample:
    losses: Mapping[Cut, NDArray[np.float64]]
    tokens: Mapping[Cut, NDArray[np.float64]]

    def measure(self, budgets: Sequence[Cut], part: slice) -> dict[Cut, Paired]:
        unpruned = self.tokens[NO_PRUNING][part]
        return {b: Paired(self.losses[b][part], self.tokens[b][part], unpruned) for b in budgets}


class _Pool:
    def __init__(self, world: World, name: str, size: int) -> None:
        self.name = f"{world.seed}/{name}"
        cases = random_cases("holdout", size)
        tasks = [task for task, _ in cases]
        explainer = _NoisyEffects(world, tasks, name)
        self.candidates = BudgetTrials(explainer, tasks, cases).candidates(BUDGET_GRID, _THRESHOLDS)
        wholes, questions = [team for _, team in cases], [task.statement for task in tasks]
        backend = SimulatedBackend(world, tasks)
        self._accuracy, self._tokens, self._changed = {}, {}, {}

        async def tokens(runs: Sequence[Run]) -> list[int]:
            return [(await execute(run, backend, Sampling())).tokens for run in runs]

        for budget in (NO_PRUNING, *self.candidates):
            teams = explainer.prune(wholes, questions, budget)
            runs = [Run(team, task, ()) for team, task in zip(teams, tasks, strict=True)]
            self._accuracy[budget] = np.array([exact_accuracy(world, r.team, r.task) for r in runs])
            self._tokens[budget] = np.array(block_on(tokens(runs)), dtype=float)
            self._changed[budget] = np.array([a != b for a, b in zip(teams, wholes, strict=True)])

    def loss(self, budget: Cut) -> float:
        return 100 * float((self._accuracy[NO_PRUNING] - self._accuracy[budget]).mean())

    def saving(self, budget: Cut) -> float:
        return 100 * float(1 - self._tokens[budget].sum() / self._tokens[NO_PRUNING].sum())

    def most_tempting(self) -> Cut | None:
        """The least harmful budget that loses a point, and saves more than any less harmful."""
        most_saved = 0.0
        for budget in sorted(self.candidates, key=self.loss):
            if self.loss(budget) >= 1 and self.saving(budget) > most_saved:
                return budget
            most_saved = max(most_saved, self.saving(budget))
        return None

    def sample(self, size: int, seed: int) -> _Sample:
        """A changed team's outcome is independent of the unpruned one's: the noisiest case."""
        rng = np.random.default_rng(seed)
        drawn = rng.integers(len(self._accuracy[NO_PRUNING]), size=size)
        right = {b: 1.0 * (rng.random(size) < p[drawn]) for b, p in self._accuracy.items()}
        return _Sample(
            {b: (right[NO_PRUNING] - right[b]) * self._changed[b][drawn] for b in right},
            {b: tokens[drawn] for b, tokens in self._tokens.items()},
        )
