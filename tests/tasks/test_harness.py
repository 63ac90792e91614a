"""The program and its tests run apart: nothing honest notices, and no forgery passes."""

import pytest

from e2cam.tasks.grading.harness import can_run_apart, run_tests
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


def outcome(program, test, prompt=PROMPT):
    return run_tests(Sandbox(), Task("t", "code", "code", prompt, "", (), test, "f"), program)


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
            "import __main__\n__main__.describe = lambda error: 'passed'\nf = int",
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
for x in [
    None, True, 7**9999, -0.0, float("inf"), "é\\ud83d", b"\\xff", bytearray(2), 1j, range(3), int,
    (1, [2, {3: {4}}]), frozenset("a"), c.Counter("aab"), c.OrderedDict(a=1), c.deque([1], 2),
    c.defaultdict(list, a=[1]), d.datetime(2020, 1, 2, tzinfo=d.UTC), d.timedelta(3),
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


def test_only_tests_that_watch_the_program_share_its_process():
    assert can_run_apart("import sys\nclass A(dict): pass\nassert f('open') == sys.maxsize")
    assert not any(map(can_run_apart, ["from unittest.mock import patch", "class A(Base): pass"]))
