"""Fitting, saving and loading the learned designers, all behind one interface."""

import random
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from e2cam.designers.agent_prune import AgentPrune
from e2cam.designers.arg_designer import ArgDesigner
from e2cam.designers.card import CARD_FILE, FORMAT, WEIGHTS_FILE, DesignerCard
from e2cam.designers.fitting import Fit, repeatable
from e2cam.designers.g_designer import GDesigner
from e2cam.designers.g_designer_released import ReleasedGDesigner
from e2cam.designers.network import DesignerNetwork
from e2cam.designers.ofa_mas import OfaMas
from e2cam.designers.options import DesignerOptions, GDesignerOptions
from e2cam.designers.roster import Roster
from e2cam.designers.texts import embed
from e2cam.errors import E2camError
from e2cam.graph.team import Team
from e2cam.hashing import derive_seed, question_digest
from e2cam.io.weights import load_weights, read_card, save_network, weights_digest
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Task

_NETWORKS: dict[str, Callable[..., DesignerNetwork]] = {
    "g_designer": GDesigner,
    "agent_prune": AgentPrune,
    "arg_designer": ArgDesigner,
    "ofa_mas": OfaMas,
}
_REFIT = "Delete it and repeat the design command, which replays its stored calls."


class LearnedDesigner:
    def __init__(self, card: DesignerCard, network: DesignerNetwork) -> None:
        self.card = card
        self._network = network.eval()

    def prepare(self, tasks: Sequence[Task]) -> None:
        """Embed the tasks in one batch, which is quicker than one for each proposal."""
        embed(self.card.options, [task.statement for task in tasks])

    def propose(self, task: Task, draw: int = 0) -> Team:
        options = self.card.options
        rng = random.Random(derive_seed("propose", options.name, options.seed, task.id, draw))
        (query,) = embed(options, [task.statement])
        with torch.inference_mode():
            blueprint = self._network.draw(query, task.domain, rng)
        return self.card.roster.team(blueprint, options)

    def save(self, folder: Path) -> None:
        save_network(self._network, folder / WEIGHTS_FILE, self.card, folder / CARD_FILE)


async def fit_designer(
    options: DesignerOptions, tasks: Sequence[Task], runner: Runner
) -> LearnedDesigner:
    """The same arguments make the same calls, so a repeated fit replays from the call store."""
    runner.grader.check(tasks)
    card, network = _start(options, tasks)
    await network.learn(Fit(card, tasks, runner))
    card.llm, card.weights_sha256 = runner.llm.identity, weights_digest(network)
    return LearnedDesigner(card, network)


def load_designer(folder: Path) -> LearnedDesigner:
    if not (folder / CARD_FILE).is_file():
        raise E2camError(
            f"There is no {CARD_FILE} in {folder}. Give the output folder of `e2cam design`."
        )
    card = read_card(folder / CARD_FILE, DesignerCard, FORMAT, _REFIT)
    with repeatable():
        network = _build(card.options, card.roster, card.embedding_size)
    mismatch = E2camError(f"{folder / CARD_FILE} does not match {WEIGHTS_FILE}. {_REFIT}")
    load_weights(network, folder / WEIGHTS_FILE, card.weights_sha256, mismatch)
    return LearnedDesigner(card, network)


def _start(options: DesignerOptions, tasks: Sequence[Task]) -> tuple[DesignerCard, DesignerNetwork]:
    if not tasks:
        raise E2camError(f"There are no tasks to fit {options.name} on. Give it at least one.")
    roster = Roster.built_in(options)
    with repeatable():  # apart, because loading the encoder may draw random numbers
        queries = embed(options, [task.statement for task in tasks], for_training=True)
        profiles = embed(options, [role.profile for role in roster.roles], for_training=True)
    with repeatable("weights", options.name, options.seed):
        network = _build(options, roster, queries.size(1))
        network.adapt_to(queries, profiles)
    card = DesignerCard(
        name=options.name,
        options=options,
        llm="",
        weights_sha256=weights_digest(network),
        embedding_size=queries.size(1),
        roster=roster,
        questions=tuple(sorted({question_digest(task.statement) for task in tasks})),
        history=[],
    )
    return card, network


def _build(options: DesignerOptions, roster: Roster, embedding_size: int) -> DesignerNetwork:
    if isinstance(options, GDesignerOptions) and options.variant == "released":
        return ReleasedGDesigner(options, roster, embedding_size)
    return _NETWORKS[options.name](options, roster, embedding_size)
