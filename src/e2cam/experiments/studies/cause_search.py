"""What do the searches find, and at what cost, on simulated pipelines with planted causes?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from e2cam.evaluation.ranking import Ranking
from e2cam.experiments.studies.labelling import Row, runner_of
from e2cam.labeling.cam.analysis import Analysis, responsibility
from e2cam.labeling.cam.labeler import CamLabeler
from e2cam.labeling.cam.options import CamOptions
from e2cam.labeling.cam.oracle import Features
from e2cam.labeling.cam.pipeline import Pipeline
from e2cam.labeling.cam.search_by_size import sets_of
from e2cam.labeling.labels import Label
from e2cam.llm.calls import Sampling
from e2cam.runtime.blocking import block_on
from e2cam.runtime.runner import DEFAULT_BACKEND
from e2cam.simulation.backend import SimulatedBackend
from e2cam.simulation.pipeline_stages import problem_of
from e2cam.simulation.pipeline_world import PipelineWorld
from e2cam.simulation.synthetic import synthetic_problems
from e2cam.simulation.world import World
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.task import Task
from e2cam.workflows.settings.pipelines import PipelineSettings

_SEARCH_ONLY = CamOptions(
    confirm=0, paraphrases=0, omit_features=False, hide_readings=False, baselines=False
)
_PAPER, _GROUP, _EXHAUSTIVE = (
    replace(_SEARCH_ONLY, search=s) for s in ("paper", "group", "exhaustive")
)
# The paper's search comes first, since the others' cost is a share of its own.
_REGIMES: Mapping[str, tuple[Mapping[str, float], Sequence[CamOptions]]] = {
    "plain": ({}, (_PAPER, _GROUP, _EXHAUSTIVE)),
    "cures": ({"cure_rate": 0.05}, (_PAPER, _GROUP)),
    "fragile": ({"single_rate": 8.0}, (_PAPER, _GROUP)),
    "noisy": ({"flake_rate": 0.02}, (_PAPER, _GROUP, replace(_GROUP, confirm=3))),
}


def rows(world: World, problems: int) -> Iterator[Row]:
    """One row for each regime and search."""
    pipeline = PipelineSettings().load(())
    tasks, grader = synthetic_problems("calibration", problems), Grader()
    exact = PipelineWorld(world.seed, most_slips=0, flake_rate=0)
    for regime, (changes, searches) in _REGIMES.items():
        planted, costs = replace(exact, **changes), []  # type: ignore[arg-type]
        truth = {t.id: planted_causes(planted, pipeline, t) for t in tasks}
        for options in searches:
            labels, calls = block_on(analyse_in_world(planted, pipeline, options, tasks, grader))
            figures = _score(pipeline, labels, calls, truth)
            costs.append(figures["executions"])
            setting = {"regime": regime, "search": options.search, "confirm": options.confirm}
            yield setting | figures | {"executions_over_paper": (costs[-1] or 0) / (costs[0] or 1)}


def planted_causes(world: PipelineWorld, pipeline: Pipeline, task: Task) -> set[Features]:
    """The minimal sets that break a run with no noise: what the exhaustive search should find."""
    problem = problem_of(task.statement)
    causes: set[Features] = set()
    for size in (1, 2, 3):  # a larger set that fails holds a planted one that fails too
        causes |= {
            features
            for features in sets_of(pipeline.features, size)
            if not any(cause < features for cause in causes)
            and pipeline.all_reach_the_code(features)
            and world.is_broken_by(problem, features)
        }
    return causes


async def analyse_in_world(
    world: PipelineWorld,
    pipeline: Pipeline,
    options: CamOptions,
    tasks: Sequence[Task],
    grader: Grader,
) -> tuple[list[Label], int]:
    """The labels, and the number of calls that they took."""
    backend = SimulatedBackend(World(world.seed), tasks, world)
    samplings = {DEFAULT_BACKEND: Sampling()}
    labeler = CamLabeler("", pipeline, options.simulated, backend.identity, samplings, 0)
    async with runner_of(backend, grader) as runner:
        labels = [await labeler.label(task, pipeline.graph, runner) for task in tasks]
        return labels, runner.llm.usage.sent


def _score(
    pipeline: Pipeline, labels: Sequence[Label], calls: int, truth: Mapping[str, set[Features]]
) -> Row:
    searches = {label.task_id: search for label in labels if (search := Analysis.of(label).search)}
    found = {(task, frozenset(c)) for task, search in searches.items() for c in search.causes}
    planted = {(task, cause) for task in searches for cause in truth[task]}
    ranking = Ranking(pipeline, labels)
    summary = ranking.summary()

    def share(part: float, whole: float, scale: float = 100) -> float | None:
        return scale * part / whole if whole else None

    exact = {
        name: fmean(responsibility(name, truth[task]) for task in searches) if searches else None
        for name in pipeline.features
    }
    singles = sum(len(cause) == 1 for _, cause in planted)
    return {
        "solved": len(searches),
        "planted": len(planted),
        "singles_failing": share(singles, len(searches) * len(pipeline.features)),
        "recall": share(len(found & planted), len(planted)),
        "precision": share(len(found & planted), len(found)),
        "tau": ranking.tau(exact),
        "cured": share(summary.cured, summary.audited),
        "executions": share(summary.executions + summary.confirmations, len(searches), 1),
        "calls": share(calls, len(searches), 1),
    }
