"""Batches of labelled graphs, each with its targets for every budget. NaN masks a target."""

from collections.abc import Sequence
from math import nan
from typing import Any

import torch
from lightning import LightningDataModule
from torch.utils.data import DistributedSampler
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader

from e2cam.encoder import TextEncoder
from e2cam.explainer.examples import Example, split_by_task
from e2cam.explainer.features import team_graphs
from e2cam.explainer.options import Schedule
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule


class LabelDataModule(LightningDataModule):
    def __init__(
        self,
        examples: Sequence[Example],
        encoder: TextEncoder,
        budgets: Sequence[Budget],
        pruning: PruningRule,
        schedule: Schedule,
        seed: int,
    ) -> None:
        super().__init__()
        self._encoder, self._budgets, self._pruning = encoder, budgets, pruning
        self._schedule, self._seed = schedule, seed
        assert schedule.validation_share, "Training fills it in"
        training, validation = split_by_task(examples, schedule.validation_share, seed)
        self._training, self._validation = self._graphs(training), self._graphs(validation)

    def training_batch(self) -> Batch:
        return Batch.from_data_list(self._training)

    def train_dataloader(self) -> DataLoader:
        # This sampler shuffles by seed and epoch, so a resumed run sees the same batches.
        graphs: Any = self._training  # a list serves as a data set
        order = DistributedSampler[int](graphs, num_replicas=1, rank=0, seed=self._seed)
        return self._loader(graphs, order)

    def val_dataloader(self) -> DataLoader:
        return self._loader(self._validation, None)

    def _loader(self, graphs: list[Data], order: DistributedSampler[int] | None) -> DataLoader:
        # With a generator of its own, the loader leaves the network's random stream alone.
        size = self._schedule.batch_size
        return DataLoader(graphs, batch_size=size, sampler=order, generator=torch.Generator())

    def _graphs(self, examples: Sequence[Example]) -> list[Data]:
        teams, questions = [e.team for e in examples], [e.question for e in examples]
        graphs = team_graphs(teams, questions, self._encoder)
        for graph, example in zip(graphs, examples, strict=True):
            team, kind = example.team, self._schedule.edge_targets
            targets = [example.targets(budget, self._pruning, kind) for budget in self._budgets]
            edge_rows = [[target.edges.get(edge, nan) for target in targets] for edge in team.edges]
            node_rows = [[target.agents.get(a, nan) for target in targets] for a in team.agent_ids]
            graph.edge_target = torch.tensor(edge_rows).view(-1, len(targets))
            graph.node_target = torch.tensor(node_rows)
            weights = example.weights
            graph.edge_weight = torch.tensor([weights.edges.get(e, 1.0) for e in team.edges])
            graph.node_weight = torch.tensor([weights.agents.get(a, 1.0) for a in team.agent_ids])
            measured = example.responsibility
            blame = [measured.get(agent, nan) for agent in team.agent_ids]
            graph.responsibility = torch.tensor(blame).clamp(max=1).view(-1, 1)
        return graphs
