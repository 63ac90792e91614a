"""Labels as a PyG data set, held as a few long tensors, and split by task for Lightning."""

import hashlib
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from lightning import LightningDataModule
from safetensors import SafetensorError, safe_open
from torch.utils.data import DataLoader, DistributedSampler
from torch_geometric.data import Batch, Data, Dataset

from e2cam.errors import E2camError
from e2cam.explainer.card import Learned, learned_from
from e2cam.explainer.features import Tensors, collated, tensors_of
from e2cam.explainer.hindsight import Hindsight
from e2cam.explainer.options import TrainingOptions
from e2cam.explainer.selection import usable_labels
from e2cam.explainer.state import State
from e2cam.explainer.targets import PARTS, targets_of
from e2cam.hashing import digest, question_digest
from e2cam.io.files import write_atomically
from e2cam.labeling.label_file import LabelFile, read_labels
from e2cam.labeling.labels import Label
from e2cam.plugins import build, code_digest, shared

# All that turns labels into tensors. An edit to a model or a loss leaves the cache as it is.
_CODE = "card data features hindsight ranks relations role_averages selection state targets"
_MOST_EDGES = 16_000  # in a batch, which bounds the memory that large teams take
_CHUNK = 128  # labels whose texts are embedded together


class LabelDataset(Dataset):  # type: ignore[misc]
    """A graph has `x`, `edge_index` and `edge_attr`, and for `node` and `edge` alike a signed
    `_effect` (NaN where it is not learned from) and a `_target` for each budget."""

    def __init__(self, tensors: Tensors, learned: Learned) -> None:
        super().__init__()
        self.tensors, self.learned = tensors, learned
        self._starts = {p: (n := tensors[f"{p}_count"]).cumsum(0) - n for p in PARTS}

    def len(self) -> int:
        return len(self.tensors["label"])

    def get(self, idx: int) -> Data:
        return Data(**{k: v for k, v in self.batch([idx]).items() if k not in ("batch", "ptr")})

    def batch(self, indices: Sequence[int]) -> Batch:
        return collated(self.select(indices))

    def select(self, indices: Sequence[int]) -> Tensors:
        chosen, own = torch.as_tensor(indices), self.tensors
        picked = {"texts": own["texts"]}
        for part in PARTS:
            counts = picked[f"{part}_count"] = own[f"{part}_count"][chosen]
            shift = self._starts[part][chosen] - counts.cumsum(0) + counts
            rows = torch.arange(int(counts.sum())) + shift.repeat_interleave(counts)
            names = [name for name in own if name.startswith(part) and name not in picked]
            picked |= {name: own[name].index_select(0, rows) for name in names}
        return picked


class LabelData(LightningDataModule):
    """`sources` are folders or files, or labels that are already in memory.

    A graph depends on its own label alone, so every seed's split shares the cached tensors.
    """

    def __init__(self, sources: Sequence[Path] | Sequence[Label], options: TrainingOptions) -> None:
        super().__init__()
        self.options, self.paths = options, [path for path in sources if isinstance(path, Path)]
        self._given = [label for label in sources if isinstance(label, Label)]
        self._digest = digest(list(map(_file_digest, self.paths)) or repr(self._given))
        # Two trainings are the same if both of these are.
        settings = options.model_dump(mode="json", include=set(TrainingOptions.model_fields))
        self.fingerprint = digest(self._digest, _lasting(settings))
        self.code = code_digest(settings, "e2cam.explainer", "e2cam.labeling", "e2cam.graph")

    @cached_property
    def labels(self) -> Sequence[Label]:
        return usable_labels([*map(read_labels, self.paths), self._given], self.options.labeler)

    @cached_property
    def dataset(self) -> LabelDataset:
        options, folder = self.options, self.options.data.cache_dir
        if not (folder and self.paths):
            return self._converted()
        inputs = {"labeler", "budgets", "pruning", "encoder", "features", "target", "adaptive"}
        used = options.model_dump(mode="json", include=inputs)
        own = (f"e2cam.explainer.{name}" for name in _CODE.split())
        code = code_digest(used, *own, "e2cam.labeling", "e2cam.graph")
        shape = options.data.edge_targets, options.data.partial_runs
        path = folder / f"{digest(self._digest, used, shape, code)[:24]}.safetensors"
        with suppress(OSError, SafetensorError, ValueError), safe_open(path, "pt") as file:
            learned = Learned.model_validate_json(file.metadata()["learned"])
            return LabelDataset(safetensors.torch.load_file(path), learned)
        data = self._converted()
        with suppress(OSError):  # it only saves time
            plain = {"learned": data.learned.model_dump_json()}
            write_atomically(path, safetensors.torch.save(data.tensors, plain))
        return data

    @cached_property
    def held_out(self) -> list[int]:
        """The labels that validate. Those of one question fall on one side."""
        questions, options = self.dataset.learned.questions, self.options
        tasks = sorted(set(questions), key=lambda task: digest(options.seed, task))
        if len(tasks) < 2:
            raise E2camError(
                f"The labels cover {len(tasks)} task(s), and training needs at least 2, so that "
                "one can validate. Label more tasks."
            )
        count = round(options.data.validation_share * len(tasks))
        chosen = set(tasks[: min(len(tasks) - 1, max(1, count))])
        return [index for index, question in enumerate(questions) if question in chosen]

    def graphs(self, held_out: bool) -> list[int]:
        labels = self.dataset.tensors["label"].numpy()
        return np.flatnonzero(np.isin(labels, self.held_out) == held_out).tolist()

    def train_dataloader(self) -> DataLoader[Batch]:
        return self._loader(self.graphs(held_out=False), self.options.data.batch_size, True)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._loader(self.graphs(held_out=True), 4 * self.options.data.batch_size, False)

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, _: int) -> Batch:
        return batch if device.type == "cpu" else batch.to(device)  # Lightning's own is slow

    def _loader(self, indices: Any, size: int, shuffle: bool) -> DataLoader[Batch]:
        """It shuffles by the seed and the epoch, so a resumed run is exact."""
        data = self.dataset
        size = min(size, max(1, _MOST_EDGES // max(1, int(data.tensors["edge_count"].max()))))
        order = DistributedSampler[int](indices, 1, 0, shuffle, self.options.seed)
        # With a generator of its own, the loader leaves the network's random stream alone.
        return DataLoader(
            indices, size, sampler=order, collate_fn=data.batch, generator=torch.Generator()
        )

    def _converted(self) -> LabelDataset:
        options, labels, roles = self.options, self.labels, dict[str, int]()
        features = build(options.features) if options.features else None
        target, encoder = build(options.target), shared(options.encoder)
        columns = defaultdict[str, list[torch.Tensor]](list)

        def convert(start: int) -> list[Hindsight]:
            firsts = list(map(Hindsight, labels[start : start + _CHUNK]))
            rows = [(n, *pair) for n, h in enumerate(firsts, start) for pair in self._states(h)]
            own = tensors_of([state for *_, state in rows], features, encoder, roles)
            own["node_texts"] += sum(map(len, columns["texts"]))
            targets = [targets_of(state, known, target, options) for _, known, state in rows]
            for name in targets[0]:
                own[name] = torch.from_numpy(np.concatenate([of[name] for of in targets]))
            blames = [(h.label.responsibilities, state.turns) for _, h, state in rows]
            blamed = [known.get(name, nan) for known, turns in blames for name, _ in turns]
            own["node_responsibility"] = torch.tensor(blamed).clamp(max=1)
            for name, values in (own | {"label": torch.tensor([row[0] for row in rows])}).items():
                columns[name].append(values)
            return firsts

        learned = learned_from(h for at in range(0, len(labels), _CHUNK) for h in convert(at))
        tensors = {name: torch.cat(values) for name, values in columns.items()}
        if tensors["node_responsibility"].isnan().all():
            del tensors["node_responsibility"]
        return LabelDataset(tensors, learned.model_copy(update={"roles": tuple(roles)}))

    def _states(self, first: Hindsight) -> Iterator[tuple[Hindsight, State]]:
        label, options = first.label, self.options
        yield first, State.start(label.question, first.team)
        if not options.adaptive:
            return
        if not label.grades_agents:
            raise E2camError(
                "model=adaptive learns from each agent's own replies, and these labels lack them: "
                "they are older, or not from labeler=fast with agent_weight above 0. Run `e2cam "
                "label` again with that labeler. It takes what it can from the call store."
            )
        # Where a model's replies do not vary, as recorded ones do not, one repetition will do.
        repeats = (Hindsight(label, index) for index in range(len(label.baseline)))
        distinct = {tuple(known.whole.values()): known for known in repeats}.values()
        rng = random.Random(question_digest(label.question))
        for known in distinct:
            count = -(-options.data.partial_runs // len(distinct))
            yield from ((known, state) for state in known.partial_runs(count, rng))


def _lasting(settings: dict[str, Any]) -> dict[str, Any]:
    """Less the settings that may change when a training resumes."""
    free = {"max_epochs", "accelerator", "patience", "cache_dir", "threads"}
    return {
        k: _lasting(v) if isinstance(v, dict) else v for k, v in settings.items() if k not in free
    }


def _file_digest(path: Path) -> str:
    with LabelFile(path).path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
