"""The page of one question: its team or pipeline, what is pruned, and what labels measured."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from e2cam.graph.team import Edge, Part, Team
from e2cam.labeling.cam.analysis import Analysis
from e2cam.labeling.cam.pipeline import PROBLEM, Pipeline
from e2cam.labeling.cam.prompts import as_text
from e2cam.labeling.labels import EdgeLabel, Label, NodeLabel, effect_fields
from e2cam.pruners.answering import Answer
from e2cam.report.choosing import Subject, graph_of
from e2cam.report.diagram import pipeline_diagram, team_diagram
from e2cam.report.explaining import Stop, Sweep
from e2cam.report.page import write_page
from e2cam.runtime.run import Turn


@dataclass(frozen=True)
class PartDetails:
    kind: str
    name: str
    role: str = ""
    prompt: str = ""
    is_prunable: bool = True
    measured: NodeLabel | EdgeLabel | None = None
    # What it said or carried: each a heading, and a key of `_spoken_texts`.
    texts: Sequence[tuple[str, Turn]] = ()
    documents: Sequence[str] = ()


def write_explanation_page(
    path: Path,
    subject: Subject,
    sweep: Sweep | None,
    llms: Sequence[str],
    notes: Sequence[str],
    run: Answer | None = None,
) -> None:
    """`llms` are behind the explainer. With no sweep, the diagram shows what the label measured."""
    whole, label = subject.whole, subject.label
    texts = _spoken_texts(label) if label else subject.replies
    if isinstance(whole, Team):
        own = texts if subject.is_labelled else subject.replies
        diagram = team_diagram(whole, own, subject.marks.supporting if subject.marks else ())
        details = _team_details(whole, label, texts)
    else:
        versions = [whole.graph, *(stop.kept for stop in (sweep.stops if sweep else ()))]
        stages = {stage.id for stage in whole.stages}
        edges = (edge for version in versions for edge in version.edges)
        reads = list(dict.fromkeys(edge for edge in edges if edge.target in stages))
        diagram, details = pipeline_diagram(whole, reads), _pipeline_details(whole, reads, label)
    write_page(
        path,
        "explanation",
        subject=subject,
        is_team=isinstance(whole, Team),
        label=label,
        analysis=Analysis.of(label) if label and label.analysis else None,
        sweep=sweep,
        run=run,
        llms=llms,
        notes=notes,
        diagram=diagram,
        details=details,
        numbers={part: number for number, part in enumerate(details)},
        texts=texts,
        text_numbers={key: number for number, key in enumerate(texts)},
        data=_swept(subject, details, sweep) if sweep else _measured(details),
        as_text=as_text,
    )


def _swept(subject: Subject, details: Mapping[Part, PartDetails], sweep: Sweep) -> dict[str, Any]:
    """For the page's script. Lists are by the number of a part."""
    whole, pieces = subject.whole, dict[str, int]()

    def packed(value: object) -> dict[str, object]:
        """The pruned files have most items of their lists in common, so each is stored once."""
        if not isinstance(value, list | tuple):
            return {"value": value}
        return {"pieces": [pieces.setdefault(json.dumps(item), len(pieces)) for item in value]}

    def described(stop: Stop) -> dict[str, Any]:
        scores = stop.scores.by_part
        return {
            "budget": str(stop.budget),
            "summary": stop.summary,
            "marked": stop.marked,
            "caveat": stop.caveat,
            "values": [round(scores[p], 3) if d.is_prunable else None for p, d in details.items()],
            "fates": _fates(list(details), graph_of(whole), stop.kept),
            "file": {key: packed(value) for key, value in stop.file.items()},
        }

    stops = list(map(described, sweep.stops))
    return {"stops": stops, "pieces": list(map(json.loads, pieces))}


def _measured(details: Mapping[Part, PartDetails]) -> dict[str, Any]:
    def value(part: PartDetails) -> float | None:
        if not part.is_prunable or part.measured is None:
            return None
        if part.kind == "feature" and isinstance(part.measured, NodeLabel):
            return part.measured.responsibility
        return part.measured.effect

    return {"stops": [{"values": list(map(value, details.values())), "fates": "k" * len(details)}]}


def _fates(parts: Sequence[Part], whole: Team, kept: Team) -> str:
    """A letter for each: kept, removed, gone with one of its ends, added, or in neither graph."""
    before, after = {*whole.parts}, {*kept.parts}

    def fate(part: Part) -> str:
        if part not in before:
            return "a" if part in after else "n"
        if part in after:
            return "k"
        return "g" if isinstance(part, Edge) and {part.source, part.target} - after else "r"

    return "".join(map(fate, parts))


def _team_details(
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


def _pipeline_details(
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


def _spoken_texts(label: Label) -> dict[Turn, str]:
    """By agent or feature, and round. Many edges carry one text, which a page holds once."""
    if label.analysis:
        return {(name, 0): as_text(text) for name, text in Analysis.of(label).documents.items()}
    return {c.turn: c.reply.text for run in label.runs[:1] for c in run.calls if c.agent}


def _measurements(label: Label | None) -> dict[Part, NodeLabel | EdgeLabel]:
    found: list[NodeLabel | EdgeLabel] = [*label.nodes, *label.edges] if label else []
    return {measured.part: measured for measured in found}


def _name(edge: Edge) -> str:
    return f"{edge.source} → {edge.target}" + (" (temporal)" if edge.temporal else "")
