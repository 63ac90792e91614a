import sys
from types import SimpleNamespace

import pytest

from e2cam.cli import launch
from e2cam.cli.settings import Section

QUESTIONS = [
    'Ann has 3, Bob has 4: who\'s got "more"?',
    "${x} and ${oc.env:HOME} cost $5 \\${y}",
    "'quoted'",
    "\\frac{1}{2} = [a, b]\nsecond line ends in \\",
    "007",
    "???",
    "null",
    "range(3)",
    " é ",
]


class Settings(Section):
    question: str


@pytest.mark.parametrize("flags", [[], ["-m"]])
def test_a_question_arrives_as_it_was_typed(flags, tmp_path, monkeypatch):
    received = []
    command = SimpleNamespace(Settings=Settings, run=lambda s: received.append(s.question))
    monkeypatch.setitem(sys.modules, "e2cam.cli.ask", command)
    monkeypatch.setattr(launch, "CONF", tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ask.yaml").write_text(
        "defaults:\n  - override hydra/job_logging: none\n  - override hydra/hydra_logging: none\n"
        "question: ???\n"
    )
    for question in QUESTIONS:
        launch.launch("ask", [*flags, f"question={question}"])
    assert received == QUESTIONS
