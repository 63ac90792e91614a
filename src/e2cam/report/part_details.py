"""What a page says of each agent, feature and edge, and what one label measured of it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from e2cam.graph.team import Edge, Part, Team
from e2cam.labeling.cam.analysis import Analysis
from e2cam.labeling.cam.pipeline import PROBLEM, Pipeline
from e2cam.labeling.cam.prompts import as_text
from e2cam.labeling.labels import EdgeLabel, Label, NodeLabel, effect_fields
from e2cam.runtime.run import Turn

_Measured = NodeLabel | EdgeLabel


@dataclass(frozen=True)
class PartDetails:
    kind: str
    name: str
    role: str = ""
    prompt: str = ""
    is_prunable: bool = True
    measured: _Measured | None = None
    # What it said or carried: each a heading, and a key of `spoken_texts`.
    texts: Sequence[tuple[str, Turn]] = ()
    documents: Sequence[str] = ()


def team_details(
    team: Team, label: Label | None, spoken: Collection[Turn]
) -> dict[Part, PartDetails]:
    measured = _measurements(label)

    def said(agent_id: str, heading: str, rounds: int) -> list[tuple[str, Turn]]:
        heading += " (round {})" if team.rounds > 1 else ""
        turns = ((agent_id, index) for index in range(rounds))
        return [(heading.format(turn[1] + 1), turn) for turn in turns if turn in spoken]

    details: dict[Part, PartDetails] = {}
    for a in team.agents:
        texts = said(a.id, "What it said", team.rounds)
        details[a.id] = PartDetails(
            "agent", a.id, a.role, a.prompt, True, measured.get(a.id), texts, a.documents
        )
    for edge in team.edges:
        texts = said(edge.source, "The message it carried", team.rounds - edge.temporal)
        roles = f"{team.agent(edge.source).role} to {team.agent(edge.target).role}"
        details[edge] = PartDetails("edge", _name(edge), roles, "", True, measured.get(edge), texts)
    return details


def pipeline_details(
    pipeline: Pipeline, reads: Sequence[Edge], label: Label | None
) -> dict[Part, PartDetails]:
    measured, analysis = _measurements(label), Analysis.of(label) if label else None
    details: dict[Part, PartDetails] = {
        PROBLEM: PartDetails("input", PROBLEM, "The question, as it was given", is_prunable=False)
    }
    for stage in pipeline.stages:
        removal = None
        if label and (without := label.without.get(stage.id)):
            effect = effect_fields(label.baseline, without, paired=True)
            removal = NodeLabel(id=stage.id, utility=None, **effect)
        details[stage.id] = PartDetails("stage", stage.id, stage.role, stage.prompt, False, removal)
    for name, feature in pipeline.fields.items():
        details[name] = PartDetails(
            "feature", name, feature.category, feature.description, True, measured.get(name)
        )
    for edge in reads:
        is_known = analysis and edge.source in analysis.documents
        details[edge] = PartDetails(
            "reading",
            _name(edge),
            is_prunable=edge in pipeline.readings,
            measured=measured.get(edge),
            texts=[("The text it carried", (edge.source, 0))] if is_known else [],
        )
    return details


def spoken_texts(label: Label) -> dict[Turn, str]:
    """By agent or feature, and round. Many edges carry one text, which a page holds once."""
    if label.analysis:
        return {(name, 0): as_text(text) for name, text in Analysis.of(label).documents.items()}
    return {c.turn: c.reply.text for run in label.runs[:1] for c in run.calls if c.agent}


def _measurements(label: Label | None) -> dict[Part, _Measured]:
    if label is None:
        return {}
    measured: dict[Part, _Measured] = {node.id: node for node in label.nodes}
    measured.update({edge.edge: edge for edge in label.edges})
    return measured


def _name(edge: Edge) -> str:
    return f"{edge.source} → {edge.target}" + (" (temporal)" if edge.temporal else "")
