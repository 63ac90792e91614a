"""The figures of one evaluation, and of one pruned team."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import networkx as nx
from matplotlib.axes import Axes

from e2cam.evaluation.results import ArmResult, Setting
from e2cam.graph.team import Team
from e2cam.report.drawing import arm_name, arm_styles, saved_figure
from e2cam.report.tables import describe, describe_ending

_KEPT, _REMOVED = "#0072b2", "#d0d0d0"
_NODE_SIZE = 4200


def draw_tradeoff(path: Path, setting: Setting, results: Sequence[ArmResult]) -> None:
    """Accuracy against tokens. A bar is the interval of the paired change from the first arm."""
    measured = [(r, r.accuracy, r.tokens) for r in results if r.accuracy is not None and r.tokens]
    styles = arm_styles(result.pruner for result in results)
    with saved_figure(path, (6.4, 4.4)) as figure:
        axes = figure.subplots()
        for result, accuracy, tokens in measured:
            (colour, marker), name = styles[result.pruner], arm_name(result.pruner)
            axes.plot(tokens, accuracy, marker, color=colour, markersize=9, alpha=0.8, label=name)
            if result is results[0]:
                axes.axhline(accuracy, color=colour, linewidth=0.8, linestyle=":")
            elif result.delta_low is not None and result.delta_high is not None:
                unpruned = accuracy - (result.delta or 0.0)
                low, high = unpruned + result.delta_low, unpruned + result.delta_high
                axes.vlines(tokens, low, high, color=colour, alpha=0.6, linewidth=2)
        if measured:
            axes.set_xlim(0, 1.1 * max(tokens for _, _, tokens in measured))
            axes.legend(title="bars: 95% interval of\nthe paired change", title_fontsize="small")
        axes.set(xlabel="tokens per run", ylabel=f"{setting.measure} (%)")
        axes.set_title(describe(setting, results), fontsize="medium")


def draw_pruning(path: Path, before: Team, after: Team, caption: str) -> None:
    with saved_figure(path, (10, 5.2)) as figure:
        panels = figure.subplots(1, 2)
        for axes, team, title in zip(panels, (before, after), ("Before", "After"), strict=True):
            _draw_team(axes, before, team)
            axes.set_title(f"{title}: {len(team.agents)} agents, {len(team.edges)} edges")
        lines = [textwrap.fill(line, 110) for line in caption.splitlines()]
        figure.suptitle("\n".join(lines), fontsize="medium")
        note = f"Grey parts are removed. {describe_ending(before)}"
        figure.supxlabel(note, fontsize="small")


def _draw_team(axes: Axes, whole: Team, kept: Team) -> None:
    graph = nx.DiGraph()
    graph.add_nodes_from(agent.id for agent in whole.speaking_order)
    places = nx.circular_layout(graph)
    for edge in whole.edges:
        nx.draw_networkx_edges(
            graph,
            places,
            [(edge.source, edge.target)],
            ax=axes,
            edge_color=_KEPT if edge in kept.edges else _REMOVED,
            style="dashed" if edge.temporal else "solid",
            connectionstyle="arc3,rad=0.2" if edge.temporal else "arc3",
            width=2,
            arrowsize=20,
            node_size=_NODE_SIZE,
        )
    for agent in whole.agents:
        colour, ink = (_KEPT, "white") if agent.id in kept.agent_ids else (_REMOVED, "#555555")
        x, y = places[agent.id]
        axes.scatter(x, y, s=_NODE_SIZE, color=colour)
        axes.text(x, y, textwrap.fill(agent.role, 12), color=ink, ha="center", va="center", size=9)
    axes.set(xlim=(-1.4, 1.4), ylim=(-1.4, 1.4), aspect="equal")
    axes.set_axis_off()
