"""Runs input at each limit, and prints its CPU time. It takes minutes, so no test runs it."""

import json
import sys
import tempfile
import time
from pathlib import Path
from zipfile import ZipFile

import psutil
from openpyxl import Workbook

import e2cam
from e2cam.designers.shapes import Shape
from e2cam.io import limits

TASK = e2cam.make_task("What is 1 + 1?", 2)
EXPLAINER = Path(__file__).parent / "samples" / "explainer-2"
FOLDER = Path(tempfile.mkdtemp())


def saved(text):
    (FOLDER / "file").write_text(text)
    return FOLDER / "file"


def pruned_and_run(team):
    explainer = e2cam.load_explainer(EXPLAINER)
    assert explainer.run(team, TASK, e2cam.Simulated(), budget="E1+N0").answer


def agents():
    pruned_and_run(Shape("chain", limits.AGENTS.most).propose(TASK))


def edges():
    team = Shape("complete", 200).propose(TASK)
    extra = [(agent, "last") for agent in team.agent_ids[: limits.EDGES.most - len(team.edges)]]
    pruned_and_run(e2cam.Team([*team.agents, e2cam.Agent("last", "Critic")], [*team.edges, *extra]))


def rounds():
    pruned_and_run(Shape("complete", 5, rounds=limits.ROUNDS.most).propose(TASK))


def features():
    def stage(name, size, kind, reads):
        fields = [{"name": f"{name}{n}", "description": "d", "type": kind} for n in range(size)]
        return {"id": name, "role": "r", "prompt": "p", "reads": reads, "fields": fields}

    stages = [stage("a", limits.FEATURES.most, "text", ["problem"]), stage("b", 1, "code", ["a"])]
    words = "pipeline=file", f"pipeline.path={saved(json.dumps({'stages': stages}))}"
    job = {"labeler": "cam", "llm": "simulated", "dataset": "synthetic_code", "limit": 2}
    assert not e2cam.run("label", *words, **job, out=FOLDER / "cam", cache_dir=FOLDER).failures


def rows_and_bytes():
    count = limits.ROWS.most - 1
    padding = "x" * (limits.FILE_BYTES.most // limits.ROWS.most - len("1234567 ,1\n"))
    text = "question,answer\n" + "".join(f"{n:07} {padding},1\n" for n in range(count))
    assert len(e2cam.read_tasks(saved(text))) == count


def workbook():
    book, width = Workbook(write_only=True), 16_384
    sheet, count = book.create_sheet(), limits.WORKBOOK_CELLS.most // width
    sheet.append(["question", "answer", *(f"note {n}" for n in range(7))])
    for n in range(count - 1):
        notes = [f"{n} {k} " + "x" * 31_000 for k in range(7)]
        sheet.append([f"Question {n}", n, *notes, *[None] * (width - 10), 1])
    book.save(path := FOLDER / "tasks.xlsx")
    unpacked = sum(entry.file_size for entry in ZipFile(path).filelist)
    assert unpacked > 0.98 * limits.WORKBOOK_BYTES.most
    assert len(e2cam.read_tasks(path)) == count - 1


def declaration():
    edge = "  - {{source: a{}, target: a{}, temporal: false}}\n"
    links = "".join(edge.format(a, b) for b in range(200) for a in range(b))
    prompt = "x" * ((limits.DECLARATION_BYTES.most - len(links)) // 200 - 60)
    nodes = "".join(f"  - {{id: a{n}, role: Critic, prompt: {prompt}}}\n" for n in range(200))
    assert len(e2cam.read_team(saved(f"nodes:\n{nodes}edges:\n{links}")).edges) == 19_900


def nesting_and_reply():
    depth = limits.NESTING.most - 1
    reply = json.dumps("x " * (limits.REPLY.most // 2 - 5) + "Answer: 2")
    row = (
        f'{{"question": "1 + 1?", "answer": 2, "reply": {reply}, "x": {"[" * depth}{"]" * depth}}}'
    )
    assert e2cam.run("grade", f"dataset.path={saved(row)}", out=FOLDER / "grades").value[0].correct


CASES = agents, edges, rounds, features, workbook, declaration, nesting_and_reply, rows_and_bytes
for case in CASES:
    if case.__name__ in sys.argv or not sys.argv[1:]:
        start = time.process_time()
        case()
        held = psutil.Process().memory_info().rss / 2**30
        print(f"{case.__name__}: {time.process_time() - start:.0f} s, {held:.1f} GiB", flush=True)
