"""What does pruning cost, beside embedding the question, and how much does a batch save?

Every team and question is new when it is timed, and the two sides of a ratio take turns.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean, median
from time import perf_counter

from e2cam.designers.shapes import Shape
from e2cam.explainer.card import Card
from e2cam.explainer.network import Network
from e2cam.explainer.options import TrainingOptions
from e2cam.explainer.trained import TrainedExplainer
from e2cam.graph.budget import Budget
from e2cam.graph.team import Team
from e2cam.plugins import shared
from e2cam.runtime.roles import ROLES
from e2cam.simulation.synthetic import synthetic_tasks

_BUDGET = Budget.parse("E25+N20")
_SIZES = range(3, 9)  # agents


def rows(
    tasks: int = 1000,  # in one batch
    singles: int = 100,  # in each round
    rounds: int = 5,
    clock: Callable[[], float] = perf_counter,
) -> Iterator[dict[str, object]]:
    """The network has the default size. It is untrained, which costs the same."""
    options, rng = TrainingOptions(), random.Random(0)
    encoder = shared(options.encoder)
    size = encoder.embed(["How wide is an embedding?"]).size(1)
    card = Card(model=options.model, encoder=options.encoder, embedding_size=size, budgets=())
    pruner = TrainedExplainer(card, Network(options.model, size))
    pool = synthetic_tasks("test", tasks + 2 * singles * rounds)
    embedded = [task.statement for task in pool[:tasks]]
    new = (f"{task.statement} ({rng.random():.4f})" for task in pool[tasks:])

    def teams(count: int) -> list[Team]:
        def team(size: int) -> Team:
            roles = tuple(rng.sample(list(ROLES), size))
            return Shape("random", size, roles=roles, seed=rng.getrandbits(32)).propose(pool[0])

        return list(map(team, rng.choices(_SIZES, k=count)))

    def milliseconds(work: Callable[..., object], *arguments: object) -> float:
        start = clock()
        work(*arguments)
        return 1000 * (clock() - start)

    def prune(some: Sequence[Team], questions: Sequence[str]) -> float:
        return milliseconds(pruner.prune, some, questions, _BUDGET)

    prune(teams(tasks), embedded)  # embeds these questions and every role
    embedding, cold, single, batched = (list[float]() for _ in range(4))
    for _ in range(rounds):
        for team in teams(singles):
            embedding.append(milliseconds(encoder.embed, [next(new)]))
            cold.append(prune([team], [next(new)]))
        pairs = zip(teams(singles), embedded, strict=False)
        single.append(fmean(prune([team], [question]) for team, question in pairs))
        batched.append(prune(teams(tasks), embedded) / tasks)
    yield _row("a new question, against embedding it", cold, embedding, 1.5)
    yield _row(f"one of {tasks:,} teams, against one alone", batched, single, 0.1)


def _row(
    measure: str, times: Sequence[float], against: Sequence[float], target: float
) -> dict[str, object]:
    return {
        "evidence": "timed",
        "measure": measure,
        "ms": median(times),
        "against_ms": median(against),
        "ratio": median(times) / median(against),
        "target": target,
    }
