"""Rewrites a line of labels.jsonl from version 1 or 2 in the current shape."""

from functools import lru_cache
from typing import Any

from e2cam.graph.team import Edge, Mask, Part, Team
from e2cam.graph.team_file import team_from_dict
from e2cam.hashing import digest
from e2cam.labeling.labels import FORMAT
from e2cam.runtime.run import Step, Turn, senders_by_turn

OLDER_FORMATS = ("e2cam-labels/1", "e2cam-labels/2")
_Json = dict[str, Any]


def migrate(data: _Json) -> None:
    """Versions 1 and 2 kept each outcome with the part that was removed."""
    team, runs = team_from_dict(data["team"]), dict[tuple[Mask, int], _Json]()

    def add(removed: Mask, outcomes: list[_Json], first: int = 0, **more: bool) -> None:
        for index, outcome in enumerate(outcomes, first):
            run = {"removed": removed, "repetition": index, "outcome": outcome, "calls": []}
            runs.setdefault((removed, index), run | more)

    parts: dict[Part, _Json] = {
        Edge(edge["source"], edge["target"], edge["temporal"]): edge for edge in data["edges"]
    }
    parts.update({node["id"]: node for node in data["nodes"]})
    named = {str(part): part for part in parts}
    add((), baseline := data.pop("baseline"))
    for part, removal in parts.items():
        add((part,), removal.pop("outcomes"))
    for stage, outcomes in (data.get("analysis") or {}).pop("without_stage", {}).items():
        add((stage,), outcomes)
    data["format"], data["joint"] = FORMAT, []
    for part, removal in parts.items():
        if joint := removal.pop("joint", None):
            # The search began in the first repetition that the intact team got right.
            first = next(index for index, outcome in enumerate(baseline) if outcome["correct"])
            removed = tuple(named[name] for name in joint["removed"])
            add(removed, joint["baseline"], first, searched=True)
            add(team.mask([*removed, part]), joint["outcomes"], first, searched=True)
            repetitions = range(first, first + len(joint["outcomes"]))
            data["joint"].append({"part": part, "removed": removed, "repetitions": repetitions})
    data["runs"] = list(runs.values())
    _migrate_calls(data, team)


def _migrate_calls(data: _Json, team: Team) -> None:
    """They kept the first intact run's `replies`. Version 2 added every call's ending, by name."""
    replies, left = data.pop("replies"), data.get("calls", [])
    calls, positions = list[_Json](), dict[tuple[int, str], int]()
    for run in data["runs"]:
        repetition, is_first = run["repetition"], run is data["runs"][0]
        known = left[repetition] if repetition < len(left) else {}
        for (agent, nth), read, name in _turns(team, run["removed"]) if left or is_first else ():
            whole = replies[agent][nth] if is_first and agent in replies else None
            if name in known or whole is not None:
                positions[repetition, name] = len(calls)
                calls.append({"agent": agent, "nth": nth, "read": read})
                calls[-1].update(_reply_and_grade(known.pop(name, None), whole))
            if (repetition, name) in positions:
                run["calls"].append(positions[repetition, name])
    data.update(calls=calls, only_endings=bool(left))
    if any(left):  # of the search's runs whose outcomes were not kept
        data["unplaced_calls"] = left


def _reply_and_grade(call: _Json | None, whole: str | None) -> _Json:
    said = call["said"] if call else {}
    reply = {
        "text": whole or said.get("ending", ""),
        "finish_reason": "stop",
        "prompt_tokens": said.get("input", 0),
        "completion_tokens": said.get("output", 0),
        "logprob": said.get("logprob"),
    }
    return {"reply": reply, "answer": said.get("answer"), "correct": call and call["correct"]}


@lru_cache(maxsize=4096)  # most labels share a few teams
def _turns(team: Team, removed: Mask) -> list[tuple[Turn, tuple[Turn, ...], str]]:
    """Every turn, what it reads, and its name."""
    senders = senders_by_turn(team.without(removed))
    return [(turn, senders[turn], name) for turn, name in call_names(senders).items()]


def call_names(reads: Step) -> dict[Turn, str]:
    """Version 2 named each turn by all that leads up to it, so paired runs share these names."""
    names: dict[Turn, str] = {}
    for turn, senders in reads.items():
        names[turn] = digest(turn, [names[sender] for sender in senders])[:12]
    return names
