"""Runs the code blocks of a page, against a model on loopback."""

import re
import shlex
from contextlib import contextmanager
from pathlib import Path

from loopback import LoopbackServer
from talk import NO_TRACING, speaker

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
_SAMPLE = (Path(__file__).parent / "samples" / "manual-e30dde7.txt").read_text()
RELEASED = dict(part.split("\n", 1) for part in _SAMPLE.split("==> ")[1:])  # by page


def respond(body):
    """The planner knows the answers in the task file, and the others repeat what it knew."""
    prompt, rows = body["messages"][1]["content"], Path("tasks.csv").read_text().splitlines()
    known = dict(row.rsplit(",", 1) for row in rows[1:])
    right = next((f"Answer: {a}." for question, a in known.items() if question in prompt), "")
    knows = right and (speaker(body) == "planner" or right in prompt)
    return f"<{speaker(body)} says> {right if knows else 'Answer: 0.'}"


def write_files(page):
    """A block with a title is a file."""
    for title, text in files(page).items():
        Path(title).parent.mkdir(parents=True, exist_ok=True)
        Path(title).write_text(text)


def commands(page, languages=("sh",)):
    """The words of each e2cam command, with the shell's variables filled in."""
    script = "".join(text for language, _, text in BLOCK.findall(page) if language in languages)
    variables, found = dict(re.findall(r'(?m)^(\w+)="(.*)"$', script)), []
    for line in re.findall(r"(?m)^(?:e2cam|python \w+\.py)\b.*", script):
        line = re.sub(r"\$(\w+)", lambda name: variables[name[1]], line)
        found.append(shlex.split(re.sub(r"python (\w+)\.py", r"e2cam \1", line), comments=True)[1:])
    return found


def files(page):
    return {title: text for _, title, text in BLOCK.findall(page) if title}


def programs(page):
    return [text for kind, title, text in BLOCK.findall(page) if kind == "python" and not title]


@contextmanager
def interpreter(monkeypatch):
    """Gives a function that runs a program, and returns the names of all that it has run."""
    names = {}

    def run(program):
        exec(compile(program, "page", "exec"), names)
        return names

    with LoopbackServer(respond) as server:
        variables = {"LLM_URL": server.url, "LLM_MODEL": server.model} | NO_TRACING
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield run
