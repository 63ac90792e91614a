"""Runs the code blocks of a page, against a model on loopback."""

import re
from pathlib import Path

from loopback import LoopbackServer
from talk import NO_TRACING, speaker

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def respond(body):
    """The planner knows the answers in the task file, and the others repeat what it knew."""
    prompt, rows = body["messages"][1]["content"], Path("tasks.csv").read_text().splitlines()
    known = dict(row.rsplit(",", 1) for row in rows[1:])
    right = next((f"Answer: {a}." for question, a in known.items() if question in prompt), "")
    knows = right and (speaker(body) == "planner" or right in prompt)
    return f"<{speaker(body)} says> {right if knows else 'Answer: 0.'}"


def write_files(page):
    """A block with a title is a file."""
    for _, title, text in BLOCK.findall(page):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(text)


def run_programs(page, monkeypatch):
    names = {}
    write_files(page)
    with LoopbackServer(respond) as server:
        variables = {"LLM_URL": server.url, "LLM_MODEL": server.model} | NO_TRACING
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        for language, title, text in BLOCK.findall(page):
            if language == "python" and not title:
                exec(compile(text, "page", "exec"), names)
    return names
