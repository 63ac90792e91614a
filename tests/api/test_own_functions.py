import asyncio
import json
import random
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from talk import EXPLAINER

import e2cam
from e2cam import Agent, E2camError, Team, versioned
from e2cam.attribution.label_file import read_labels

TASKS = [e2cam.make_task(f"What is {n} + {4 - n}?", 4, id=n) for n in range(3)]
CITY = [e2cam.make_task("Where is Central Park?", "New York")]


async def knows(turn):
    return e2cam.Reply("Answer: 4", prompt_tokens=7, completion_tokens=3)


def repeats(turn):
    return turn.messages[-1].text if turn.messages else "Answer: 5"


async def cancels_itself(turn):
    raise asyncio.CancelledError


def relay(first=knows):
    agents = [Agent("a", "Source", function=first), Agent("b", "Relay", function=repeats)]
    return Team(agents, [("a", "b")], decider_function=repeats)


def label(team, tasks=TASKS, out="labels", **more):
    more = {"options": {"repetitions": 2}} | more
    e2cam.label(team, tasks, out=out, **more)
    return read_labels(Path(out))


def test_functions_are_paired_stored_and_counted():
    turns = []

    async def source(turn):
        turns.append(turn)
        return await knows(turn)

    team = relay(versioned(source, 1))
    first = label(team)[0]
    assert first.edges[0].effect == 1
    assert first.baseline[0].tokens == 10
    assert len(turns) == len({turn.seed for turn in turns}) == 6  # once a repetition, not a removal
    assert label(team, out="elsewhere")[0] == first
    assert len(turns) == 6

    with pytest.raises(E2camError, match="another out"):
        label(relay(versioned(source, 2)))
    label(relay(versioned(source, 2)), out="changed")
    assert len(turns) == 12

    pruned = e2cam.load_explainer(EXPLAINER).prune(team, TASKS[0], "E100+N0")
    assert [function.call for function in pruned.functions] == [source, repeats, repeats]


def test_a_function_that_raises_fails_its_task_and_is_tried_again(caplog):
    broken = {"0 + 4"}

    def source(turn):
        if any(part in turn.question for part in broken):
            next(iter(()))
        return "Answer: 4"

    team = relay(versioned(source, 1))
    assert [x.status for x in label(team)] == ["failed", "ok", "ok"]
    assert "1 of 3 tasks failed" in caplog.text
    assert "source raised" in caplog.text
    broken.clear()
    assert [x.status for x in label(team)] == ["ok"] * 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"team": relay(lambda turn: 4)}, "returned 4. Return its reply as a str"),
        ({"team": relay(lambda turn: e2cam.Reply("4", None))}, "Return its reply"),
        ({"team": relay(lambda turn: " ")}, "3 of 3 tasks failed.*returned no text"),
        ({"team": relay(lambda: "4")}, "3 of 3 tasks failed.*TypeError"),
        ({"team": relay(cancels_itself)}, "3 of 3 tasks failed.*CancelledError"),
        ({"grader": lambda task, reply: "no"}, "returned 'no'. Return True or False"),
        ({"grader": lambda task, reply: 0.5}, "Return True or False"),
        ({"grader": lambda task, reply: 1 / 0}, "3 of 3 tasks failed.*ZeroDivisionError"),
        ({"tasks": CITY, "same_answer": lambda task, a, b: None}, "Return True or False"),
        (
            {"tasks": CITY, "grader": lambda *_: True, "same_answer": lambda *_: 1 / 0},
            "1 of 1 tasks failed.*ZeroDivisionError",
        ),
    ],
)
def test_a_fault_is_never_a_wrong_answer(arguments, cause):
    with pytest.raises(E2camError, match=cause):
        label(**{"team": relay()} | arguments)
    assert not [x for x in read_labels(Path("labels")) if x.status == "ok"]


def test_another_grader_never_shares_a_folder():
    def grader(wanted):
        return lambda task, reply: np.bool_(wanted in reply)

    assert label(relay(), grader=grader("4"))[0].edges[0].effect == 1
    assert label(relay(), grader=grader("5"), out="five")[0].edges[0].effect == -1
    assert json.loads(Path("five/summary.json").read_text())["spent"]["sent"] == 0
    assert label(relay(), out="built-in")[0].inputs != read_labels(Path("five"))[0].inputs
    label(relay(), grader=grader("4"))
    for out, other in [("labels", grader("5")), ("labels", None), ("built-in", grader("4"))]:
        with pytest.raises(E2camError, match="holds labels made with grader="):
            label(relay(), CITY, out=out, grader=other)


def test_answer_classes_do_not_depend_on_which_call_ends_first():
    answers = ["New York", "NYC", "aa", "ab", "bb"]

    def near(task, first, second):
        """Not transitive: aa is like ab, and ab like bb."""
        one_differs = len(first) == len(second) == 2 and (
            first[0] == second[0] or first[1] == second[1]
        )
        return one_differs or {first.lower(), second.lower()} == {"nyc", "new york"}

    def labelled(timing):
        async def guess(turn):
            await asyncio.sleep(timing.random() / 100)
            return f"Answer: {answers[turn.seed % 5]}"

        team = Team([Agent("a", "Guesser", function=versioned(guess, 1))], decider="vote")
        out, options = f"labels-{timing.random()}", {"repetitions": 30}
        job = e2cam.label_async(
            team, CITY, out=out, cache_dir=out, same_answer=near, labeler="paper", options=options
        )
        asyncio.run(job)
        return read_labels(Path(out))[0]

    first, second = labelled(random.Random(1)), labelled(random.Random(2))
    assert first == second
    assert {o.answer: (o.answer_class, o.correct) for o in first.baseline} == {
        "new york": ("new york", True),
        "nyc": ("new york", True),
        "aa": ("aa", False),
        "ab": ("aa", False),
        "bb": ("bb", False),
    }


def test_a_version_follows_the_source_and_what_it_reads(tmp_path):
    def version(source):
        path, names = tmp_path / f"{len(list(tmp_path.iterdir()))}.py", {}
        path.write_text(source)
        exec(compile(source, path, "exec"), names)
        return versioned(names["f"]).version

    source = (
        "T = {'a': {1}}\ndef g(x, y=1):\n    return T[x]\ndef f(x):\n    return [g(i) for i in x]\n"
    )
    edits = [("{1}", "{2}"), ("T[x]", "T[y]"), ("g(i)", "g(x)")]
    versions = [version(source), *(version(source.replace(*edit)) for edit in edits)]
    assert len(set(versions)) == 4
    assert version("import os\n" + source) == versions[0]
    attribute = "def f(turn):\n    return turn.question\n"
    assert version(f"question = 1\n{attribute}") == version(f"question = 2\n{attribute}")
    table = "def g():\n    return 1\nT = {(0, 1): g, 2: object()}\ndef f():\n    return T, f\n"
    assert version(table) != version(table.replace("return 1", "return 2"))
    for pair in [
        (lambda x: x > 0.5, lambda x: x > 0.6),
        (partial(relay, first=knows), partial(relay, first=repeats)),
    ]:
        assert versioned(pair[0]) != versioned(pair[1])
    generator = random.Random()
    for opaque in (generator.random, lambda turn: generator.random(), eval("lambda turn: 1")):
        with pytest.raises(E2camError, match=r"e2cam\.versioned"):
            versioned(opaque)
