"""A run as the turns that it took, for a page or a program."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from e2cam.runtime.run import Call, Turn


@dataclass(frozen=True)
class Step:
    number: int  # from 1; turns that were taken together share one
    agent: str  # "(decider)" for the decider
    round: int  # from 1
    read: tuple[str, ...]  # the agents whose messages it was sent
    answer: str | None
    reply: str
    tokens: int | None  # None where they are not known


@dataclass(frozen=True)
class Answer:
    answer: str | None  # as a grader would read it
    reply: str
    steps: Sequence[Step]  # each agent's turn, in the order of asking
    stopped: str  # why
    tokens: int | None
    money: float | None  # where every model that was asked has a price, and no call failed
    failed: Mapping[str, str] = field(default_factory=dict)  # agents that it did without, and why


def steps_of(
    plan: Sequence[Mapping[Turn, Sequence[Turn]]], calls: Mapping[Turn, Call]
) -> list[Step]:
    """A turn that is not in `calls` has failed, and nobody read it."""
    return [
        Step(
            number,
            call.agent or "(decider)",
            call.nth + 1,
            tuple(sender[0] for sender in heard if sender in calls),
            call.answer,
            call.reply.text,
            call.reply.tokens if call.reply.is_counted else None,
        )
        for number, together in enumerate(plan, start=1)
        for turn, heard in together.items()
        if (call := calls.get(turn))
    ]
