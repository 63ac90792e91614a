"""`e2cam.to_langgraph` and `e2cam.to_graphflow`."""

from functools import partial
from typing import Any

from e2cam.designers.topology import spelled_out
from e2cam.errors import E2camError
from e2cam.explainer.scope import Use
from e2cam.frameworks.importing import needing
from e2cam.frameworks.steps import Ask, ExportedTurn, exported_turns
from e2cam.graph.team import Team
from e2cam.llm.calls import Sampling
from e2cam.llm.server import Server
from e2cam.tasks.task import Kind
from e2cam.workflows.answer import complete


def to_langgraph(team: Team, llm: Any = None, *, kind: Kind) -> Any:
    """A compiled graph from `{"question": …}` to `answer` and `replies`.

    `llm` is an `e2cam.Server` or a LangChain chat model. `kind` is that of the labelled tasks.
    """
    with needing("langgraph"):
        from e2cam.frameworks.to_langgraph import asking, build

    steps, ask = _steps(team, llm, kind), _own_way(team, llm)
    return build(steps, ask, ask) if ask else build(steps, *asking(llm))


def to_graphflow(team: Team, llm: Any = None, *, kind: Kind) -> Any:
    """A GraphFlow whose last message answers its task.

    `llm` is an `e2cam.Server` or an AutoGen model client. `kind` is that of the labelled tasks.
    """
    with needing("autogen"):
        from e2cam.frameworks.to_graphflow import asking, build

    return build(_steps(team, llm, kind), _own_way(team, llm) or asking(llm))


def _steps(team: Team, llm: object, kind: Kind) -> list[ExportedTurn]:
    if calibration := getattr(team, "calibration", None):  # it was pruned by `auto`
        if isinstance(llm, Server):
            calibration.check(Use((), llm=llm.backend().identity, sampling=llm.sampling_beside()))
        elif team.needs_model:
            calibration.check(Use((), llm="a framework's own client"))
    team = spelled_out(team)
    if not isinstance(llm, Server) and any(a.model or a.sampling for a in team.agents):
        raise E2camError("Agents with a model or sampling of their own need llm=e2cam.Server(…).")
    sampling = llm.sampling_beside() if isinstance(llm, Server) else Sampling()
    return exported_turns(team, kind, sampling)


def _own_way(team: Team, llm: object) -> Ask | None:
    """None where the framework's own client is to make the calls."""
    if not isinstance(llm, Server) and team.needs_model:
        return None
    return partial(complete, llm if isinstance(llm, Server) else None)
