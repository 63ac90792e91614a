"""Whether the network has learned anything that role averages do not know."""

from collections.abc import Sequence

import numpy as np
import torch

from e2cam.explainer.data import LabelDataset
from e2cam.explainer.module import ExplainerModule, metrics_of
from e2cam.explainer.targets import PARTS

_STANDARD_ERRORS = 2.0  # validation also chose the epoch, so a small lead proves nothing
_BATCH = 256


def beats_role_averages(
    module: ExplainerModule, data: LabelDataset, training: Sequence[int], validation: Sequence[int]
) -> bool:
    """On the validation tasks, by the effect of what each would keep."""
    leads = np.zeros(len(validation))
    for part in PARTS:
        effects, groups = data.tensors[f"{part}_effect"], data.tensors[f"{part}_group"]
        graph = torch.repeat_interleave(data.tensors[f"{part}_count"])
        seen = torch.isin(graph, torch.tensor(training)) & ~effects.isnan()
        if not seen.any():
            continue
        means = effects[seen].mean().repeat(int(groups.max()) + 1)
        means.scatter_reduce_(0, groups[seen], effects[seen], "mean", include_self=False)
        for start in range(0, len(validation), _BATCH):
            graphs = data.batch(validation[start : start + _BATCH])
            with torch.inference_mode():
                ours = module.network(graphs, module.budgets)[part].mean(1)
            theirs = means[graphs[f"{part}_group"]]
            lead = metrics_of(graphs, ours, part)["lead"] - metrics_of(graphs, theirs, part)["lead"]
            leads[start : start + _BATCH] += np.nan_to_num(lead)
    _, task = np.unique([data.about.questions[index] for index in validation], return_inverse=True)
    by_task = np.bincount(task, leads)
    error = by_task.std(ddof=1) / np.sqrt(len(by_task)) if len(by_task) > 1 else np.inf
    return bool(by_task.mean() > _STANDARD_ERRORS * error)
