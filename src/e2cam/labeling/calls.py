"""What a label keeps of each call, so that parts of its runs can be replayed with no LLM."""

from dataclasses import dataclass
from functools import lru_cache

from e2cam.graph.team import Team
from e2cam.hashing import digest
from e2cam.llm.calls import Reply
from e2cam.runtime.executor import Run, Trace, Turn, senders_by_turn

_ENDING = 160  # characters: a reply's conclusion, which is all that is embedded
_LONGEST_ANSWER = 40


@dataclass(frozen=True)
class Said:
    """All that can be seen of a reply with no gold answer."""

    answer: str | None  # equal for replies that agree
    ending: str
    input: int  # tokens
    output: int
    logprob: float | None = None  # the mean of its tokens', where the server gives them

    @classmethod
    def of(cls, reply: Reply, answer: str | None) -> "Said":
        short = answer if len(answer or "") <= _LONGEST_ANSWER else digest(answer)[:16]
        tokens = reply.prompt_tokens, reply.completion_tokens
        return cls(short, reply.text.strip()[-_ENDING:], *tokens, reply.logprob)


@dataclass(frozen=True)
class Call:
    agent: str  # DECIDER for the decider
    round: int
    heard: tuple[str, ...]  # the names of calls
    said: Said
    correct: bool


def calls_taken(run: Run, trace: Trace) -> set[object]:
    """Runs share a call where its seed and all that it hears are equal."""
    said = trace.turns
    return {
        (run.stream, turn, *((sender, said[sender].text) for sender in senders))
        for turn, senders in senders_by_turn(run.team).items()
    }


@lru_cache(maxsize=512)
def call_names(team: Team) -> dict[Turn, tuple[str, tuple[str, ...]]]:
    """Each call of a run, named by its speaker, its round and what it hears; and what it hears.

    Paired runs of two teams share just the calls whose names are equal.
    """
    names: dict[Turn, tuple[str, tuple[str, ...]]] = {}
    for turn, senders in senders_by_turn(team).items():
        heard = tuple(names[sender][0] for sender in senders)
        names[turn] = digest(turn, heard)[:12], heard
    return names
