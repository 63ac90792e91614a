"""Find which parts of an LLM multi-agent system cause its success, and prune the rest.

The names in `__all__` are public, as are the commands, their config keys and the stored formats.
The subpackages are internal. A name is imported at its first use, since some need torch.
"""

import ast
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from e2cam.api.building import to_graphflow, to_langgraph
    from e2cam.api.commands import (
        calibrate,
        calibrate_async,
        evaluate,
        evaluate_async,
        label,
        label_async,
        run,
    )
    from e2cam.api.explainer import Explainer, load_dataset, load_explainer, train
    from e2cam.api.inputs import read_tasks, read_team, write_team
    from e2cam.errors import E2camError
    from e2cam.evaluation.results import ArmResult
    from e2cam.frameworks.from_graphflow import from_graphflow
    from e2cam.frameworks.from_langgraph import from_langgraph
    from e2cam.frameworks.graphs import (
        from_adjacency,
        from_networkx,
        from_pyg,
        to_mermaid,
        to_networkx,
    )
    from e2cam.graph.function import versioned
    from e2cam.graph.pruning import Scores
    from e2cam.graph.team import Agent, Edge, Team
    from e2cam.labeling.summary import LabelSummary
    from e2cam.llm.calls import Price, Sampling
    from e2cam.llm.local import Local
    from e2cam.llm.server import Server
    from e2cam.llm.vllm import Vllm
    from e2cam.proxy.program import Program
    from e2cam.pruners.answering import Answer
    from e2cam.runtime.functions import Reply, Turn
    from e2cam.runtime.models import Recorded
    from e2cam.runtime.prompts import Message
    from e2cam.simulation.backend import Simulated
    from e2cam.tasks.datasets.from_code import make_task
    from e2cam.tasks.task import Task
    from e2cam.workflows.command import Result

    __version__: str

__all__ = [
    "Agent", "Answer", "ArmResult", "E2camError", "Edge", "Explainer", "LabelSummary", "Local",
    "Message", "Price", "Program", "Recorded", "Reply", "Result", "Sampling", "Scores", "Server",
    "Simulated", "Task", "Team", "Turn", "Vllm", "__version__", "calibrate", "calibrate_async",
    "evaluate", "evaluate_async", "from_adjacency", "from_graphflow", "from_langgraph",
    "from_networkx", "from_pyg", "label", "label_async", "load_dataset", "load_explainer",
    "make_task", "read_tasks", "read_team", "run", "to_graphflow", "to_langgraph", "to_mermaid",
    "to_networkx", "train", "versioned", "write_team",
]  # fmt: skip


@cache
def _homes() -> dict[str, str]:
    """The module of each name, as the imports above give it to type checkers."""
    nodes = ast.walk(ast.parse(Path(__file__).read_bytes()))
    return {a.name: str(n.module) for n in nodes if isinstance(n, ast.ImportFrom) for a in n.names}


if not TYPE_CHECKING:  # or else a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("e2cam")
        if name not in __all__:
            raise AttributeError(f"module 'e2cam' has no attribute {name!r}")
        return getattr(import_module(_homes()[name]), name)

    def __dir__() -> list[str]:
        return __all__
