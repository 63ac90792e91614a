"""What do training and an adaptive decision cost, in CPU time and in memory?

The labels are simulated ones of random five-agent teams, copied as often as needed, so that few
questions are embedded. Each measurement has a process of its own, and leaves out its imports.
"""

import random
import resource
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any, TypeVar

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import LambdaCallback
from torch.nn.functional import binary_cross_entropy_with_logits as bce

from e2cam.designers.shapes import Shape
from e2cam.explainer.data import LabelData
from e2cam.explainer.hindsight import Hindsight
from e2cam.explainer.module import ExplainerModule
from e2cam.explainer.options import TrainingOptions
from e2cam.explainer.targets import PARTS
from e2cam.explainer.trained import TrainedExplainer
from e2cam.explainer.training import train
from e2cam.graph.team_file import team_to_dict
from e2cam.labeling.e2.fast import FastOptions
from e2cam.labeling.label_file import write_labels
from e2cam.labeling.labels import EdgeLabel, Label, NodeLabel
from e2cam.llm.calls import Sampling
from e2cam.llm.client import LLM
from e2cam.llm.store import CallStore
from e2cam.plugins import shared
from e2cam.runtime.runner import Runner
from e2cam.runtime.threads import block_on
from e2cam.simulation.backend import SimulatedBackend
from e2cam.simulation.synthetic import synthetic_tasks
from e2cam.simulation.world import World
from e2cam.tasks.grading.grader import Grader

_GROWTH, _LARGE_TEAM, _EPOCHS = 10, 50, 5
_RSS_PER_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10
_Figure = tuple[str, float, str]  # a measure, its value and its unit
_T = TypeVar("_T")


def rows(tasks: int = 5000) -> Iterator[dict[str, object]]:
    with TemporaryDirectory() as folder:
        for measure, value, unit in _figures(tasks, Path(folder)):
            yield {"evidence": "simulated", "measure": measure, "value": value, "unit": unit}


def _figures(graphs: int, folder: Path) -> Iterator[_Figure]:
    few = max(2, graphs // 50)
    labels = [label for label in block_on(_labels(8 + few)) if Hindsight(label).has_signal]
    options = TrainingOptions().changed(
        data={"cache_dir": folder / "tensors"}, trainer={"max_epochs": 1, "accelerator": "cpu"}
    )
    times = []
    for count in (graphs, _GROWTH * graphs):
        copies = zip(range(count), cycle(labels))
        path = folder / str(count)
        write_labels(path, (x.model_copy(update={"task_id": str(n)}) for n, x in copies))
        seconds, peak = _apart(_first_training, path, options)
        times.append(seconds)
        yield f"reading {count:,} graphs and one epoch", seconds, "s"
        yield f"peak memory with {count:,} graphs", peak, "MB"
    yield "ten times the graphs, against the time of the first", times[1] / times[0], "ratio"
    yield from _apart(_second_training, folder / str(graphs), options)[0]
    _, peak = _apart(_large_teams, few, labels[0], options)
    yield f"peak memory with {few:,} complete {_LARGE_TEAM}-agent graphs", peak, "MB"
    yield "an adaptive decision, besides embedding", _apart(_decision, labels, options)[0], "ms"


async def _labels(count: int) -> list[Label]:
    tasks, shape = synthetic_tasks("calibration", count), Shape("random", agents=5)
    options = FastOptions(repetitions=1, joint=False)
    async with LLM(SimulatedBackend(World(1), tasks), CallStore(None)) as llm:
        labeler = options.labeler("synthetic", llm.identity, Sampling(), 0, budgets=())
        runner = Runner(llm, Sampling(), Grader())
        return [await labeler.label(task, shape.propose(task), runner) for task in tasks]


def _apart(work: Callable[..., _T], *arguments: object) -> tuple[_T, float]:
    """With its peak memory. A spawned child's would start at its parent's."""
    context = get_context("forkserver")
    context.set_forkserver_preload([__name__, "sentence_transformers"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_metered, work, *arguments).result()


def _metered(work: Callable[..., _T], *arguments: object) -> tuple[_T, float]:
    torch.set_num_threads(1)
    return work(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _RSS_PER_MEGABYTE


def _trained(labels: Any, options: TrainingOptions, *callbacks: Callback) -> TrainedExplainer:
    with TemporaryDirectory() as folder:
        return train(LabelData(labels, options), Path(folder), callbacks=callbacks)[0]


def _first_training(labels: Path, options: TrainingOptions) -> float:
    shared(options.encoder)  # loading it would hide how the rest grows
    start = process_time()
    _trained([labels], options)
    return process_time() - start


def _second_training(labels: Path, options: TrainingOptions) -> list[_Figure]:
    """Our epochs take turns with bare ones, which only train, on the same batches."""
    starts, ends, bare = list[float](), list[float](), list[list[float]]()

    def between_epochs(trainer: Trainer, module: ExplainerModule) -> None:
        ends.append(process_time())
        if len(bare) < _EPOCHS:
            batches = list(trainer.train_dataloader or ())
            bare.append([_bare_epoch(module, batches, fused) for fused in (False, True)])
        starts.append(process_time())

    began = process_time()
    watch = LambdaCallback(on_train_epoch_start=between_epochs, on_train_end=between_epochs)
    _trained([labels], options.changed(trainer={"max_epochs": _EPOCHS}), watch)
    ours = [end - start for start, end in zip(starts, ends[1:], strict=False)]
    plain, fused = (median(a / b[i] for a, b in zip(ours, bare, strict=True)) for i in (0, 1))
    return [
        ("a second start, from the cache", ends[0] - began, "s"),
        ("an epoch with validation and checkpoint", median(ours), "s"),
        ("a bare PyG loop over its training batches", median(b[0] for b in bare), "s"),
        ("the epoch against the bare loop", plain, "ratio"),
        ("the epoch against a bare loop with fused Adam", fused, "ratio"),
    ]


def _bare_epoch(module: ExplainerModule, batches: Sequence[Any], fused: bool) -> float:
    network = deepcopy(module.network)
    optimizer, start = torch.optim.Adam(network.parameters(), 0.002, fused=fused), process_time()
    for graphs in batches:
        logits = network(graphs, module.budgets)
        optimizer.zero_grad()
        targets = {part: graphs[f"{part}_target"].nan_to_num() for part in PARTS}
        torch.autograd.backward([bce(logits[part], targets[part]) for part in PARTS])
        optimizer.step()
    return process_time() - start


def _large_teams(count: int, like: Label, options: TrainingOptions) -> None:
    """Their effects are random, since labelling them would take hours."""
    rng, labels = random.Random(0), []
    for task in synthetic_tasks("calibration", count):
        team = Shape("complete", _LARGE_TEAM).propose(task)
        nodes = [NodeLabel(id=agent, utility=rng.random()) for agent in team.agent_ids]
        edges = [EdgeLabel(**vars(edge), utility=rng.random()) for edge in team.edges]
        own = {"task_id": task.id, "question": task.statement, "team": team_to_dict(team)}
        labels.append(like.model_copy(update=own | {"nodes": nodes, "edges": edges, "runs": ()}))
    _trained(labels, options)


def _decision(labels: Sequence[Label], options: TrainingOptions) -> float:
    """Each is new to the policy."""
    explainer, times = _trained(labels, options.changed(adaptive=True)), []
    for known in [*map(Hindsight, labels)] * 2:  # the first time embeds every text
        explainer.policy.cache_clear()
        start = process_time()
        decisions, _ = explainer.policy(known.team, known.label.question).replayed(known, 0)
        times.append(1000 * (process_time() - start) / len(decisions))
    return median(times[len(labels) :])
