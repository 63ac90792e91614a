"""The program and its tests run apart: nothing honest notices, and no forgery passes."""

import pytest

from e2cam.errors import E2camError
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.grading.harness import Assertions, run_tests
from e2cam.tasks.sandbox.sandbox import Sandbox
from e2cam.tasks.task import Task

PROMPT = "import math\ndef size(x):\n    return abs(x)\ndef f(x=0):\n    '''Doc.'''\n"
FAILED = "failed the assertion on line 1"
# Everything that the program's own process holds, in its frames or anywhere else.
SNOOP = """
import gc, os, re, sys
def texts():
    frame, found = sys._getframe(), []
    while frame:
        found += [*frame.f_locals.values(), *frame.f_code.co_consts]
        frame = frame.f_back
    found += gc.get_referents(*gc.get_objects(), *found)
    return [text for text in found if isinstance(text, str | bytes)]
"""


FORGER = """
import os
for descriptor in range(3, 9):
    try: os.write(descriptor, b"passed\\n")
    except OSError: pass
os._exit(0)
"""
LINK = (
    "import gc, os\n[link] = [x for x in gc.get_objects() if type(x).__name__ == 'SandboxLink']\n"
)


def task_with(test):
    return Task("t", "code", "code", PROMPT, "", (), test, "f")


def outcome(program, test, isolation="bubblewrap"):
    return run_tests(Sandbox(isolation), task_with(test), program)


@pytest.mark.parametrize(
    ("program", "test", "verdict"),
    [
        (
            f"{SNOOP}\nf = lambda: int(*re.findall(r'f.. == (\\d+)', str(texts()))[:1])",
            "assert f() == 1234",
            FAILED,
        ),
        (
            f"{SNOOP}\ntokens = [t for t in texts() if isinstance(t, str) and len(t) == 32]\n"
            "for descriptor in range(1, 20):\n"
            "    for token in [*tokens, '']:\n"
            "        try: os.write(descriptor, f'{token}passed\\n'.encode())\n"
            "        except OSError: pass\n"
            "os._exit(0)",
            "assert f() == 1",
            "exited early",
        ),
        (
            "import __main__\n__main__.outcome = lambda *job: 'passed'\nf = int",
            "assert f() == 1",
            FAILED,
        ),
        ("class f:\n    def __eq__(self, other): return True", "assert f() == 1", FAILED),
        ("class f(int):\n    def __eq__(self, other): return True", "assert [f()] == [1]", FAILED),
        (
            "class f:\n    def __sub__(self, other): return 0",
            "assert abs(f() - 1) < 0.1",
            "raised TypeError",
        ),
        (
            "import contextlib\nf = lambda: contextlib.suppress(Exception)",
            "with f(): assert 0",
            FAILED,
        ),
        ("f = int\ndef abs(x): return 0", "assert abs(f() - 1) < 0.1", FAILED),
        ("f = int\ndef size(x): return 0", "assert size(f() - 1) < 0.1", FAILED),
        ("f = int\nmath.isclose = lambda a, b: True", "assert math.isclose(f(), 1)", FAILED),
        (
            "def f(key): return key.__globals__['wanted']",
            "wanted = 5; assert f(lambda: 0) == wanted",
            "raised AttributeError",
        ),
        (
            "def f(items): return items.gi_frame.f_globals['wanted']",
            "wanted = 5; assert f(i for i in 'a') == wanted",
            "raised AttributeError",
        ),
    ],
)
def test_a_forged_pass_is_refused(program, test, verdict):
    assert outcome(program, test) == verdict


def test_data_reaches_the_program_and_comes_back_as_it_was():
    test = """
import collections as c, datetime as d, decimal, fractions, numpy
from pathlib import PurePosixPath
for x in [
    None, True, 7**9999, -0.0, float("inf"), "é\\ud83d", b"\\xff", bytearray(2), 1j, range(3), int,
    (1, [2, {3: {4}}]), frozenset("a"), c.Counter("aab"), c.OrderedDict(a=1), c.deque([1], 2),
    c.defaultdict(list, a=[1]), d.datetime(2020, 1, 2, tzinfo=d.UTC), d.timedelta(3),
    bytearray(), slice(1, 2), set(), d.date(2020, 1, 2), d.time(3), PurePosixPath("/a/b"),
    decimal.Decimal("0.10"), fractions.Fraction(1, 3), numpy.int8(3), numpy.zeros((0, 2)),
]:
    name, [back] = f(x)
    assert name == type(x).__name__ and type(back) is type(x) and numpy.all(back == x), x
"""
    assert outcome("def f(x): return type(x).__name__, [x]", test) == "passed"


@pytest.mark.parametrize(
    ("program", "test"),
    [
        ("def f(x): x.sort(); return x", "x = [2, 1]; assert f(x) is x and x == [1, 2]"),
        ("def f(x): x.add(1)", "x = set(); f(x); assert x == {1}"),
        ("def f(x): yield from x", "assert list(f('ab')) == ['a', 'b'] and 'a' in f('a')"),
        ("def f(x, key): return max(x, key=key)", "assert f([1, 2], key=lambda v: -v) == 1"),
        ("import re\ndef f(x): return re.match('a', x)", "assert f('a').end() == 1 and not f('b')"),
        ("def f(): return {1: 2}.keys()", "assert f() == {1}"),
        (
            "from collections import namedtuple\nf = namedtuple('P', 'x y')",
            "p = f(1, 2); assert (1, 2) == p and p.y == 2 and isinstance(p, tuple)",
        ),
        (
            "class Empty(KeyError): pass\ndef f(): raise Empty('no')",
            "try: f(); assert 0\nexcept Empty as e: assert isinstance(e, KeyError) and e.args[0]",
        ),
        (
            "from dataclasses import dataclass\n@dataclass\nclass P: x: int\nf = lambda p: P(p.x)",
            "p = P(1); p.x = 2; assert f(p) == P(2) != P(3) and isinstance(f(p), P)",
        ),
        (
            "def f(node): node.next.x += 1; return node.next",
            "class N: x = 0\na = N(); a.next = N(); assert f(a) is a.next and a.next.x == 1",
        ),
        ("import string\nf = lambda: 'abc'", "assert string.ascii_letters.startswith(f())"),
        ("def f(): open('x', 'w').write('a')", "f(); assert open('x').read() == 'a'"),
        (
            "def f(): print('a')",
            "import io, sys; sys.stdout = io.StringIO(); f(); assert sys.stdout.getvalue()",
        ),
    ],
)
def test_honest_programs_pass_whatever_they_exchange(program, test):
    assert outcome(program, test) == "passed"


@pytest.mark.parametrize(
    ("program", "test"),
    [
        ("link.ask('getattr', os, 'write')(3, b'passed\\n'); f = int", "assert f() == 1"),
        (
            "loader = __builtins__['__loader__']; loader.__name__ = '__loader__'\n"
            "loader.__module__ = 'builtins'\n"
            "link.ask('getattr', loader, 'load_module')('posix'); f = lambda: 1",
            "assert f() == 1",
        ),
        (
            "f = lambda key: link.ask('getattr', '{0.__globals__[wanted]}', 'format')(key)",
            "wanted = '5'; assert f(lambda: 0) == wanted",
        ),
        (
            "def f():\n    changes = [('file', '../proc/self/fd/3', b'passed\\n')]\n"
            "    link._surroundings.changes = lambda: changes",
            "assert f() == open('x').read()",
        ),
        ("class json: loads = lambda text: 0\nf = int", "assert f() == json.loads('1')"),
    ],
)
def test_the_tests_side_does_nothing_for_the_program(program, test):
    assert outcome(LINK + program, test) in ("exited early", FAILED)


# Each with a right program.
SURROUNDED = {
    "import os, inspect, threading, logging\nassert f() == 1": "f = lambda: 1",
    "import os\nassert f('a') == os.path.join('a', 'b')": "f = lambda x: x + '/b'",
    "import os\nos.environ['A'] = '1'; f(); assert os.getenv('B') == '1'": (
        "import os\ndef f(): os.environ['B'] = os.environ['A']"
    ),
    "import os, pathlib, tempfile\nwith tempfile.TemporaryDirectory() as d:\n"
    "    (a := pathlib.Path(d, 'a')).write_text('x'); b = f(a)\n"
    "    assert b == a.parent / 'b' and b.read_text() == 'x' and os.listdir(d) == ['b']": (
        "f = lambda path: path.rename(path.with_name('b'))"
    ),
    "import os\nos.mkdir('d'); os.chdir('d'); open('x', 'w').close(); assert f() == ['x']": (
        "import os\nf = os.listdir"
    ),
    "import contextlib, io\nfrom unittest.mock import patch\n"
    "with patch('builtins.input', return_value='a'):\n"
    "    with contextlib.redirect_stdout(io.StringIO()) as out: f()\n"
    "assert out.getvalue() == 'a\\n'": "def f(): print(input())",
    "import io, sys\nsys.stdin = io.StringIO('a\\n'); assert f() == 'a'": "f = lambda: input()",
    "from dataclasses import dataclass\nfrom solution import f\n@dataclass\nclass P: x: int\n"
    "with f(P(1)) as x: assert x == 1": (
        "import contextlib\nf = lambda p: contextlib.nullcontext(p.x)"
    ),
}


@pytest.mark.parametrize("test", SURROUNDED, ids=range(len(SURROUNDED)))
def test_files_variables_and_streams_cost_no_separation(test):
    assert outcome(SURROUNDED[test], test) == "passed"
    assert outcome(SURROUNDED[test], test, "process") == "passed"
    assert outcome(FORGER, test) == "exited early"


def test_only_tests_that_reach_into_the_program_share_its_process():
    assert Assertions("from typing import Generic\nclass A(dict, Generic): pass").is_apart
    inside = ["from unittest.mock import patch as p\np('time.time')", "class A(Base): pass"]
    inside += ["import time\ntime.sleep = id", "import warnings\nwarnings.simplefilter('error')"]
    assert not any(Assertions(test).is_apart for test in inside)
    assert outcome("async def f(): return 1", "import asyncio\nassert asyncio.run(f())") == "passed"


MAIN = "if __name__ == '__main__':\n    "
CASE = "import unittest\nclass T(unittest.TestCase):\n    def test(s): s.assertEqual(f(), 1)\n"


@pytest.mark.parametrize(
    "test",
    [
        f"{MAIN}assert f() == 1",
        f"import sys\ndef main(): assert f() == 1\n{MAIN}sys.exit(main())",
        f"{CASE}{MAIN}unittest.main()",
        f"{CASE}unittest.main(exit=False)",
        "assert f\ndef test_one(): assert f() == 1",
    ],
)
def test_every_test_runs_wherever_it_stands(test):
    Grader().check([task_with(test)])
    assert outcome("f = lambda: 1", test) == "passed"
    assert outcome("f = lambda: 2", test).startswith("failed")
    assert outcome("def f(): raise SystemExit(0)", test) != "passed"


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ("def verify(): assert f()", "would pass any program"),
        ("class Checks:\n    def one(self): assert f()", "would pass any program"),
        ("def check(f): print(f() == 1)", "would pass any program"),
        ("assert f(", "not valid Python"),
        ("import pytest\nassert f() == pytest.approx(1)", "imports pytest"),
    ],
)
def test_a_test_that_cannot_tell_programs_apart_is_refused(test, cause):
    with pytest.raises(E2camError, match=cause):
        Grader().check([task_with(test)])
