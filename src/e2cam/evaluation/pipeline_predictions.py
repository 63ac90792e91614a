"""What trained explainers say of a pipeline's features, for the tasks of a comparison."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from e2cam.evaluation.pipeline_trials import PipelineTrials
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import Scores

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer


def have_learned(explainers: Sequence["TrainedExplainer"], measure: str) -> bool:
    """Whether each had labels of `responsibility`, `omission` or `hiding`, for any pipeline."""
    return all(any(measure in means for means in e.card.feature_means.values()) for e in explainers)


def predicted_omission(
    explainers: Sequence["TrainedExplainer"], trials: PipelineTrials, budget: Budget
) -> list[dict[str, Scores]]:
    ids, questions = zip(*((task.id, task.statement) for task in trials.tasks), strict=True)
    graphs = [trials.pipeline.graph] * len(ids)
    return [dict(zip(ids, e.score(graphs, questions, budget), strict=True)) for e in explainers]


def predicted_responsibility(
    explainers: Sequence["TrainedExplainer"], trials: PipelineTrials
) -> list[dict[str, dict[str, float]]]:
    """An explainer whose labels held no solved problem predicts none, and is left out."""
    ids, questions = zip(*((task.id, task.statement) for task in trials.tasks), strict=True)
    graph, able = trials.pipeline.graph, [e for e in explainers if e.card.predicts_responsibility]
    return [dict(zip(ids, e.responsibility(graph, questions), strict=True)) for e in able]
