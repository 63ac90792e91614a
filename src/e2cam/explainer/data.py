"""Labels as a PyG data set, held as a few long tensors that are cached on disk."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler
from torch_geometric.data import Batch, Data, Dataset

from e2cam.errors import E2camError
from e2cam.explainer.examples import Example, examples_from
from e2cam.explainer.features import collated, team_tensors
from e2cam.explainer.options import TrainingOptions, UtilityChanges
from e2cam.explainer.role_averages import RoleAverages, name_of
from e2cam.explainer.targets import PARTS, parts, targets_of
from e2cam.graph.team_file import graph_id
from e2cam.hashing import digest, question_digest
from e2cam.io.files import write_atomically
from e2cam.labeling.cam.analysis import means_by_part
from e2cam.labeling.label_file import LabelFile, read_labels
from e2cam.plugins import code_digest, shared
from e2cam.tasks.task import Kind

# All that turns labels into tensors. An edit to a model or a loss leaves the cache as it is.
_CODE = ("data", "examples", "features", "ranks", "role_averages", "targets")
_MOST_EDGES = 16_000  # in a batch, which bounds the memory that large teams take


class About(BaseModel):
    """What an explainer's card says of its labels."""

    questions: list[str]  # a digest for each graph
    llms: list[str]
    kinds: list[Kind]
    averages: RoleAverages | None  # None where there are pipelines
    features: dict[str, dict[str, dict[str, float]]]  # by graph, measure and feature
    has_signal: bool


class Graphs(Dataset):  # type: ignore[misc]
    """Tensors whose names begin with `node_` or `edge_` have a row for each, graph by graph."""

    _INPUTS = ("count", "role", "features", "ends", "attr")

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        super().__init__()
        self.tensors = tensors
        self._starts = {p: (n := tensors[f"{p}_count"]).cumsum(0) - n for p in PARTS}

    def len(self) -> int:
        return len(self.tensors["node_count"])

    def get(self, idx: int) -> Data:
        return Data(**{k: v for k, v in self.batch([idx]).items() if k not in ("batch", "ptr")})

    def batch(self, indices: Sequence[int]) -> Batch:
        chosen, own = torch.as_tensor(indices), self.tensors
        query = own["query"][own["query_of_graph"][chosen] if "query_of_graph" in own else chosen]
        picked, more = {"query": query, "role": own["role"]}, dict[str, Tensor]()
        for part in PARTS:
            counts = picked[f"{part}_count"] = own[f"{part}_count"][chosen]
            shift = (self._starts[part][chosen] - counts.cumsum(0) + counts).repeat_interleave(
                counts
            )
            rows = torch.arange(len(shift)) + shift
            for name in own.keys() - picked.keys():
                if name.startswith(part):
                    into = picked if name[5:] in self._INPUTS else more
                    into[name] = own[name].index_select(0, rows)
        return collated(picked).update(more)

    def loader(
        self, indices: Sequence[int], size: int, seed: int | None = None
    ) -> DataLoader[Batch]:
        """With a seed, it shuffles by that and the epoch, so a resumed run is exact."""
        size = min(size, max(1, _MOST_EDGES // max(1, int(self.tensors["edge_count"].max()))))
        listed: Any = indices  # a list serves as a data set
        order = DistributedSampler[int](listed, 1, 0, shuffle=seed is not None, seed=seed or 0)
        # With a generator of its own, the loader leaves the network's random stream alone.
        return DataLoader(
            listed, size, sampler=order, collate_fn=self.batch, generator=torch.Generator()
        )


class LabelDataset(Graphs):
    """A graph has `x`, `edge_index` and `edge_attr`, and for `node` and `edge` alike a signed
    `_effect` (NaN if unknown), a `_target` for each budget and a `_weight` in the loss."""

    def __init__(self, tensors: dict[str, Tensor], about: About) -> None:
        super().__init__(tensors)
        self.about = about

    @classmethod
    def of(cls, examples: Sequence[Example], options: TrainingOptions) -> "LabelDataset":
        teams, questions = [e.team for e in examples], [e.question for e in examples]
        tensors, names = team_tensors(teams, questions, shared(options.encoder)), dict[str, int]()
        for part in PARTS:
            how = options.budgets, options.pruning, options.data.edge_targets
            for name, values in targets_of(examples, part, *how).items():
                tensors[f"{part}_{name}"] = torch.from_numpy(values).float()
            named = (name_of(team, item) for team in teams for item in parts(team, part))
            tensors[f"{part}_group"] = torch.tensor(
                [names.setdefault(n, len(names)) for n in named], dtype=torch.long
            )
        if any(example.responsibility for example in examples):
            measured = [e.responsibility.get(a, nan) for e in examples for a in e.team.agent_ids]
            tensors["node_responsibility"] = torch.tensor(measured).clamp(max=1)
        pipelines = defaultdict(list)
        for e in (example for example in examples if example.kind == "features"):
            measures = e.responsibility, e.effects.agents, e.effects.edges
            pipelines[graph_id(e.team)].append(measures)
        about = About(
            questions=list(map(question_digest, questions)),
            llms=sorted({example.llm for example in examples}),
            kinds=sorted({e.answer_kind for e in examples if e.answer_kind}),
            averages=None if pipelines else RoleAverages.of(examples),
            features={graph: means_by_part(some) for graph, some in pipelines.items()},
            has_signal=any(example.has_signal for example in examples),
        )
        return cls(tensors, about)

    @classmethod
    def read(cls, paths: Sequence[Path], options: TrainingOptions) -> "LabelDataset":
        folder, name = options.data.cache_dir, _cache_name(paths, options)
        if folder:
            with (
                suppress(OSError, SafetensorError, ValueError),
                safe_open(folder / name, "pt") as file,
            ):
                about = About.model_validate_json(file.metadata()["about"])
                return cls(safetensors.torch.load_file(folder / name), about)
        data = cls.of(read_examples(paths, options.labeler), options)
        if folder:
            with suppress(OSError):  # it only saves time
                header = {"about": data.about.model_dump_json()}
                tensors = {key: tensor.contiguous() for key, tensor in data.tensors.items()}
                write_atomically(folder / name, safetensors.torch.save(tensors, header))
        return data


def read_examples(
    paths: Iterable[Path], changes: UtilityChanges, with_calls: bool = False
) -> list[Example]:
    return examples_from((x for path in paths for x in read_labels(path)), changes, with_calls)


def labels_digest(paths: Iterable[Path]) -> str:
    files = []
    for path in paths:
        with LabelFile(path).path.open("rb") as file:
            files.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest(files)


def _cache_name(paths: Iterable[Path], options: TrainingOptions) -> str:
    """Equal where the same tensors would come out."""
    used = options.model_dump(mode="json", include={"labeler", "budgets", "pruning", "encoder"})
    own = (*(f"e2cam.explainer.{name}" for name in _CODE), "e2cam.labeling", "e2cam.graph")
    code = code_digest(options.encoder, *own)
    return f"{digest(labels_digest(paths), used, options.data.edge_targets, code)[:24]}.safetensors"


def split_by_task(questions: Sequence[str], share: float, seed: int) -> tuple[list[int], list[int]]:
    """The graphs that train and those that validate. Those of one question fall on one side."""
    tasks = sorted(set(questions), key=lambda task: digest(seed, task))
    if len(tasks) < 2:
        raise E2camError(
            f"The labels cover {len(tasks)} task(s), and training needs at least 2, so that one "
            "can validate. Label more tasks."
        )
    held_out = set(tasks[: min(len(tasks) - 1, max(1, round(share * len(tasks))))])
    is_held_out = np.array([question in held_out for question in questions])
    return np.flatnonzero(~is_held_out).tolist(), np.flatnonzero(is_held_out).tolist()
