"""Questions with documents, written for the tests."""

from dataclasses import replace

from e2cam.graph.team import Agent, Edge, Team
from e2cam.tasks.task import Task, TaskDocument

FILM = TaskDocument("It was directed by Ada Quill.", "Salt Road (film)", supporting=True)
DIRECTOR = TaskDocument("She was born in Port Wren.", "Ada Quill", supporting=True)
OTHERS = [TaskDocument(f"It is village number {n}.", f"Hamlet {n}") for n in range(8)]
BIRTHPLACE = Task(
    "birthplace",
    "span",
    "knowledge",
    "Where was the director of SALT ROAD born?",
    "Port Wren",
    documents=(FILM, DIRECTOR, *OTHERS),
)


def holding(hands, edges="", **options):
    """holding([[FILM], [DIRECTOR]], "a~b"): agents a, b, … with two rounds."""
    agents = [
        Agent(name, "Reader", "Read.", documents=[document.shown for document in hand])
        for name, hand in zip("abcdef", hands, strict=False)
    ]
    links = [Edge(word[0], word[-1], "~" in word) for word in edges.split()]
    return Team(agents, links, rounds=2, **options)


def with_marks(task, marks):
    pairs = zip(task.documents, marks, strict=True)
    return replace(task, documents=tuple(replace(d, supporting=mark) for d, mark in pairs))


def film_rows(count):
    """Rows of a task file. Each asks where the director of another film was born."""
    return [
        {
            "id": f"film-{n}",
            "question": f"Where was the director of Picture {n}x born?",
            "answer": f"Town {n}x",
            "documents": [
                {"title": f"Picture {n}x", "text": f"Maker {n}x directed it.", "supporting": True},
                {"title": f"Maker {n}x", "text": f"She was born in Town {n}x.", "supporting": True},
                *({"title": d.title, "text": d.text} for d in OTHERS),
            ],
        }
        for n in range(count)
    ]
