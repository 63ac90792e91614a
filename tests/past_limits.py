"""Tries input past each limit, under caps on memory and CPU time. test_limits.py runs it."""

import json
import resource
import sys
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from openpyxl import Workbook

from e2cam.designers.shapes import Shape
from e2cam.errors import E2camError
from e2cam.graph.team_file import read_team
from e2cam.io import limits
from e2cam.labeling.cam.pipeline import read_pipeline
from e2cam.tasks.datasets.task_file import read_replies, read_tasks
from e2cam.tasks.grading.answers import extract_answer
from e2cam.tasks.task import Task

FOLDER = Path(sys.argv[1])
NUMBER, TEXT = Task("n", "number", "maths", "?"), Task("t", "text", "knowledge", "?")
FUNCTION = Task("f", "code", "code", "def f():\n", test="assert f()", entry_point="f")
SCRIPT = Task("s", "code", "code", "?")


def saved(text):
    (FOLDER / "file").write_text(text)
    return FOLDER / "file"


def sparse(size):
    with (FOLDER / "file").open("wb") as file:
        file.truncate(size)
    return FOLDER / "file"


def zipped(size):
    with ZipFile(FOLDER / "file", "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", "")
        archive.filelist[0].file_size = size  # what the archive states is all that is unpacked
    return FOLDER / "file"


def aliases(first, levels):
    lines = (f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(levels))
    return saved(f"a0: &a0 {first}\n{''.join(lines)}")


def wide(rows):
    book = Workbook()
    for row in range(rows):
        book.active[f"XFD{row + 1}"] = 1
    book.save(FOLDER / "file")
    return FOLDER / "file"


def team(agents, rounds=1):
    nodes = [{"id": i, "role": "Critic"} for i in range(agents)]
    return saved(json.dumps({"nodes": nodes, "rounds": rounds}))


def pipeline(rounds=1, features=1):
    def stage(name, size, **more):
        fields = [{"name": f"{name}{i}", "description": "d", "type": "code"} for i in range(size)]
        return {
            "id": name,
            "role": "r",
            "prompt": "p",
            "reads": ["problem"],
            "fields": fields,
        } | more

    review = {"role": "r", "prompt": "p", "rounds": rounds}
    return saved(json.dumps({"stages": [stage("a", features), stage("b", 1, review=review)]}))


def refusals():
    yield limits.FILE_BYTES, lambda: read_tasks(sparse(1 << 40))
    yield limits.ROWS, lambda: read_tasks(saved("question,answer" + "\n" * 10**7))
    yield limits.WORKBOOK_BYTES, lambda: read_tasks(zipped(1 << 30))
    yield limits.NESTING, lambda: read_tasks(saved('{"question": ' + "[" * 10**6))
    yield limits.NESTING, lambda: read_tasks(saved('{"question": ' + "[" * 200 + "]" * 200 + "}"))
    yield limits.REPLY, lambda: read_replies(saved("question,answer,reply\nQ,1," + "x" * 2**21))
    yield limits.DECLARATION_BYTES, lambda: read_team(Path("/dev/zero"))
    yield limits.DECLARATION_BYTES, lambda: read_team(aliases("x" * 10**6, 3))
    yield limits.YAML_VALUES, lambda: read_team(aliases("x", 30))
    yield limits.NESTING, lambda: read_team(saved("nodes: " + "[" * 500))
    yield limits.NESTING, lambda: read_team(saved("nodes: &a [*a]"))
    yield limits.ROUNDS, lambda: read_pipeline(pipeline(rounds=10**9))
    yield limits.FEATURES, lambda: read_pipeline(pipeline(features=1000))
    yield limits.ROUNDS, lambda: read_team(team(2, rounds=10**9))
    yield limits.AGENTS, lambda: read_team(team(5000))
    yield limits.AGENTS, lambda: Shape("complete", 10**9).propose(NUMBER)
    yield limits.EDGES, lambda: Shape("complete", 201).propose(NUMBER)
    yield limits.WORKBOOK_CELLS, lambda: read_tasks(wide(5000))


def long_replies():
    def fenced(code):
        return f"```python\n{code}\n```\n"

    program, script = "def f():\n    return g0()", "print(input())"
    chain = "".join(f"def g{i}(): g{i + 1}()\n" for i in range(1500))
    yield NUMBER, "1 " * 8_000_000 + "\nAnswer: 18.", "18"
    yield NUMBER, "So 18.\n" + "9" * 500_000 + "\nIt is 18.", "18"
    yield TEXT, "Answer: \\boxed{" * 20_000 + "\nAnswer: Lima", "lima"
    yield FUNCTION, "x = 1\n" * 2_000_000 + fenced(program), program
    yield FUNCTION, fenced(f"{chain}def f(): pass") + fenced(program), program
    yield SCRIPT, "@a\n" * 10_000 + script, script
    yield SCRIPT, fenced("def g(): input()") + fenced("def h(): g()") * 1500 + fenced("h()"), "h()"


resource.setrlimit(resource.RLIMIT_AS, (768 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (40,) * 2)
stated = {limit for limit in vars(limits).values() if isinstance(limit, limits.Limit)}
assert stated == {limit for limit, _ in refusals()}
assert len(Shape("complete", 200).propose(NUMBER).edges) == 19_900
for limit, attempt in refusals():
    try:
        outcome = attempt()
    except E2camError as error:
        outcome = error
    assert f"past the limit of {limit}. {limit.fix}" in str(outcome), (limit, outcome)
for task, reply, ending in long_replies():
    assert extract_answer(task, reply).endswith(ending), ending
