"""Fitting and loading the learned designers."""

from collections.abc import Callable, Sequence
from pathlib import Path

from e2cam.designers.agent_prune import AgentPrune
from e2cam.designers.arg_designer import ArgDesigner
from e2cam.designers.g_designer import GDesigner, ReleasedGDesigner
from e2cam.designers.network import FORMAT, DesignerCard, LearnedDesigner, embed, repeatable
from e2cam.designers.ofa_mas import OfaMas
from e2cam.designers.options import CARD_FILE, WEIGHTS_FILE, DesignerOptions
from e2cam.designers.roster import Roster
from e2cam.errors import E2camError
from e2cam.hashing import question_digest
from e2cam.io.files import read_card
from e2cam.io.weights import load_weights, weights_digest
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Task

_NETWORKS: dict[str, Callable[[DesignerCard], LearnedDesigner]] = {
    "g_designer": GDesigner,
    "agent_prune": AgentPrune,
    "arg_designer": ArgDesigner,
    "ofa_mas": OfaMas,
}
_REFIT = "Delete it and repeat the design command, which replays its stored calls."


async def fit_designer(
    options: DesignerOptions, tasks: Sequence[Task], runner: Runner
) -> LearnedDesigner:
    """The same arguments make the same calls, so a repeated fit replays from the call store."""
    runner.grader.check(tasks)
    designer = untrained(options, tasks)
    await designer.learn(tasks, runner)
    designer.card.llm, designer.card.weights_sha256 = runner.llm.identity, weights_digest(designer)
    return designer.eval()


def load_designer(folder: Path) -> LearnedDesigner:
    if not (folder / CARD_FILE).is_file():
        raise E2camError(
            f"There is no {CARD_FILE} in {folder}. Give the output folder of `e2cam design`."
        )
    card = read_card(folder / CARD_FILE, DesignerCard, FORMAT, _REFIT)
    with repeatable():
        designer = _build(card)
    mismatch = E2camError(f"{folder / CARD_FILE} does not match {WEIGHTS_FILE}. {_REFIT}")
    load_weights(designer, folder / WEIGHTS_FILE, card.weights_sha256, mismatch)
    return designer.eval()


def untrained(options: DesignerOptions, tasks: Sequence[Task]) -> LearnedDesigner:
    if not tasks:
        raise E2camError(f"There are no tasks to fit {options.name} on. Give it at least one.")
    roster = Roster.built_in(options)
    queries = embed(options, [task.statement for task in tasks], for_training=True)
    profiles = embed(options, [role.profile for role in roster.roles], for_training=True)
    card = DesignerCard(
        name=options.name,
        options=options,
        llm="",
        weights_sha256="",
        embedding_size=queries.size(1),
        roster=roster,
        questions=tuple(sorted({question_digest(task.statement) for task in tasks})),
        history=[],
    )
    with repeatable("weights", options.name, options.seed):
        designer = _build(card)
        designer.adapt_to(queries, profiles)
    return designer


def _build(card: DesignerCard) -> LearnedDesigner:
    is_released = getattr(card.options, "variant", None) == "released"
    return ReleasedGDesigner(card) if is_released else _NETWORKS[card.name](card)
