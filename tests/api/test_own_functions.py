import asyncio
import json
import random
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from talk import EXPLAINER

import e2cam
from e2cam import Agent, E2camError, Team, versioned
from e2cam.cli.main import main
from e2cam.labeling.label_file import read_labels

TASKS = [e2cam.make_task(f"What is {n} + {4 - n}?", 4, id=n) for n in range(3)]
CITY = [e2cam.make_task("Where is Central Park?", "New York")]


async def knows(turn):
    return e2cam.Reply("Answer: 4", prompt_tokens=7, completion_tokens=3)


def repeats(turn):
    return turn.messages[-1].text if turn.messages else "Answer: 5"


def gives(reply, turn):
    return reply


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
    assert first.baseline[0].tokens is None  # `repeats` does not say what it spent
    assert len(turns) == len({turn.seed for turn in turns}) == 6  # once a repetition, not a removal
    assert label(team, out="elsewhere")[0] == first
    assert len(turns) == 6

    with pytest.raises(E2camError, match="another out"):
        label(relay(versioned(source, 2)))
    label(relay(versioned(source, 2)), out="changed")
    assert len(turns) == 12

    pruned = e2cam.load_explainer(EXPLAINER).prune(team, TASKS[0], "E100+N0")
    assert [function.call for function in pruned.functions] == [source, repeats, repeats]


def test_a_team_that_reports_no_tokens_is_evaluated():
    explainer = e2cam.load_explainer(EXPLAINER)
    team = relay(lambda turn: "Answer: 4")
    results = e2cam.evaluate(explainer, team, TASKS, budget="E100+N0", out="e")
    assert (results["explainer"].delta, results["explainer"].tokens_saved) == (-100, None)


@pytest.mark.parametrize(
    ("relayed", "tokens"), [("Answer: 4", None), (e2cam.Reply("Answer: 4", 0, 0), 10)]
)
def test_a_cost_is_unknown_unless_every_call_gives_its_own(relayed, tokens):
    price, explainer = e2cam.Price(1e6, 1e6), e2cam.load_explainer(EXPLAINER)
    functions = {"a": knows, "b": versioned(partial(gives, relayed), str(tokens))}
    agents = [Agent(name, "Source", function=f, price=price) for name, f in functions.items()]
    team = Team(agents, [("a", "b")], decider="vote")
    answer = explainer.run(team, TASKS[0], budget="E0+N0")
    assert (answer.tokens, answer.money) == (tokens, tokens)
    assert [step.tokens for step in answer.steps] == [10, tokens and 0]
    options = {"budget": "E100+N0", "out": "e", "repeats": 1}
    arm = e2cam.evaluate(explainer, team, TASKS, **options)["explainer"]
    assert (arm.tokens, arm.tokens_saved, arm.money_saved) == (tokens, tokens and 0, tokens and 0)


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
        ({"team": relay(lambda turn: e2cam.Reply("4", "many"))}, "Return its reply"),
        ({"team": relay(lambda turn: " ")}, "3 of 3 tasks failed.*returned no text"),
        ({"team": relay(cancels_itself)}, "3 of 3 tasks failed.*CancelledError"),
        ({"grader": lambda task, reply: "no"}, "returned 'no'. Return True or False"),
        ({"grader": lambda task, reply: 1.5}, "a score from 0 to 1"),
        ({"grader": lambda task, reply: 1 / 0}, "3 of 3 tasks failed.*ZeroDivisionError"),
        ({"tasks": CITY, "same_answer": lambda task, a, b: None}, "Return True or False"),
        (
            {
                "tasks": CITY,
                "grader": lambda *_: True,
                "same_answer": lambda *_: 1 / 0,
                "labeler": "paper",
            },
            "1 of 1 tasks failed.*ZeroDivisionError",
        ),
    ],
)
def test_a_fault_is_never_a_wrong_answer(arguments, cause):
    with pytest.raises(E2camError, match=cause):
        label(**{"team": relay()} | arguments)
    assert not [x for x in read_labels(Path("labels")) if x.status == "ok"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"team": relay(lambda: "4")}, r"arguments \(turn\)"),
        ({"grader": lambda reply: True}, r"arguments \(task, reply\)"),
        ({"same_answer": lambda a, b: True}, r"arguments \(task, first, second\)"),
        ({"team": Team(relay().agents), "llm": e2cam.Simulated()}, "Use a real model"),
    ],
)
def test_what_could_never_run_is_refused_before_any_call(arguments, cause):
    with pytest.raises(E2camError, match=cause):
        label(**{"team": relay()} | arguments)
    assert not list(Path().iterdir())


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


def module_of(source):
    names = {"__name__": "mine"}
    exec(source, names)
    return names


@pytest.mark.parametrize(
    ("source", "edits"),
    [
        (
            "T = {'a': {1}}\ndef g(x, y=1): return T[x] > y\ndef f(x): return [g(i) for i in x]",
            [("{1}", "{2}"), ("T[x]", "T[y]"), ("g(i)", "g(x)"), (">", "<"), ("y=1", "y=2")],
        ),
        ("def g(): return 1\nT = {(0, 1): g, 2: object()}\ndef f(): return T, f", [("n 1", "n 2")]),
        ("import functools\n@functools.cache\ndef g(): return 1\nf = lambda: g()", [("1", "2")]),
        (
            "class C:\n def __init__(s, n): s.n = n + 1\n @staticmethod\n def g(): return 3\n"
            "c = C(5)\ndef f(): return c.g()",
            [("3", "4"), ("5", "6"), ("n + 1", "1 + n")],
        ),
        ("import e2cam\nS = e2cam.Sampling(0.3)\ndef f(): return S", [("0.3", "0.4")]),
        ("def make(n): return lambda: n\nf = make(1)", [("1", "2")]),
    ],
)
def test_a_version_follows_the_code_and_what_it_reads(source, edits):
    def version(source):
        return versioned(module_of(source)["f"]).version

    versions = [version(source), *(version(source.replace(*edit)) for edit in edits)]
    assert len(set(versions)) == len(versions)
    assert version(f"import os\ng = n = x = 7\n{source}  # a comment") == versions[0]


def test_a_version_is_of_the_code_that_runs_and_not_of_its_edited_file():
    def loaded(source):
        Path("tool.py").write_text(source)
        exec(compile(source, Path("tool.py").resolve(), "exec"), names := {})
        return names["f"]

    old, new = loaded("def f(): return 1\n"), loaded("def f(): return 2\n")
    assert versioned(old) != versioned(new)


def test_functions_that_could_be_confused_are_kept_apart_or_refused():
    class Strict:
        def grade(self): ...

    class Lenient:
        def grade(self): ...

    assert versioned(Strict().grade, 1) != versioned(Lenient().grade, 1)
    assert versioned(partial(relay, first=knows)) != versioned(partial(relay, first=repeats))
    generator = random.Random()
    for opaque in (generator.random, lambda turn: generator.random()):
        with pytest.raises(E2camError, match=r"e2cam\.versioned"):
            versioned(opaque)
    with pytest.raises(E2camError, match="Write it with def"):
        versioned(lambda turn: "4", 1)


def test_a_helper_that_is_redefined_under_a_team_is_noticed():
    cell = module_of("def helper(): return 'Answer: 4'\ndef source(turn): return helper()")
    team = relay(cell["source"])
    assert label(team)[0].baseline[0].correct
    exec("def helper(): return 'Answer: 5'", cell)
    with pytest.raises(E2camError, match="Make the agent and the team again"):
        label(team, out="changed")
    assert not label(relay(cell["source"]), out="changed")[0].baseline[0].correct


def test_as_many_plain_functions_run_at_once_as_promised():
    together = threading.Barrier(16, timeout=30)

    def waits(turn):
        together.wait()
        return "Answer: 4"

    team = Team([Agent("a", "Tool", function=versioned(waits, 1))], decider="vote")
    more = {"labeler": "paper", "options": {"repetitions": 16}}
    assert label(team, TASKS[:1], **more)[0].baseline


def test_a_saved_team_names_its_functions_and_gets_their_code_back(caplog):
    team = relay()
    e2cam.write_team(team, "team.json")
    bare, whole = e2cam.read_team("team.json"), e2cam.read_team("team.json", [repeats, knows])
    assert bare == whole == team
    assert [function.call for function in whole.functions] == [knows, repeats, repeats]
    with pytest.raises(E2camError, match=r"functions=\[knows\]"):
        label(bare)
    assert not caplog.text

    mended = versioned(knows, "mended")
    assert e2cam.read_team("team.json", [mended, repeats]) == relay(mended)
    assert "now gets knows@mended" in caplog.text

    twins = [versioned(partial(knows), 1), versioned(partial(knows), 1)]
    e2cam.write_team(relay(twins[0]), "twins.json")
    for functions, cause in [(twins, "2 of the functions"), (knows, "as a list")]:
        with pytest.raises(E2camError, match=cause):
            e2cam.read_team("twins.json", functions)


def test_a_team_with_functions_is_trained_on_explained_and_left_to_python(capsys):
    teams = relay(), relay(versioned(knows, 2))
    first, second = (label(team, out=f"labels-{n}")[0] for n, team in enumerate(teams))
    assert first.read_team() == teams[0]
    assert first.graph_id != second.graph_id
    e2cam.train(["labels-0", "labels-1"], out="explainer", trainer={"max_epochs": 1})

    main(["explain", "explainer=explainer", "labels=labels-0", "budget=E100+N0", "out=page"])
    pruned = e2cam.read_team("page/pruned.json", [knows, repeats])
    assert pruned == teams[0].keeping("ab", [])
    assert label(pruned, out="pruned")[0].status == "ok"

    sources = ["llm=simulated", "dataset=synthetic", "limit=1", "topology=file"]
    with pytest.raises(SystemExit, match="1"):
        main(["label", *sources, "topology.path=page/pruned.json"])
    assert "Run it from Python" in capsys.readouterr().err
