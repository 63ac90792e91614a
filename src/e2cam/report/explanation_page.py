"""The page of one question: its team or pipeline, what is pruned, and what labels measured."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from e2cam.graph.team import Edge, Part, Team
from e2cam.graph.team_file import team_to_dict
from e2cam.labeling.cam.analysis import Analysis
from e2cam.labeling.cam.pipeline import Pipeline, pipeline_to_dict
from e2cam.labeling.cam.prompts import as_text
from e2cam.labeling.labels import Label, NodeLabel
from e2cam.report.budget_sweep import Stop, Sweep
from e2cam.report.diagram import pipeline_diagram, team_diagram
from e2cam.report.page import write_page
from e2cam.report.part_details import PartDetails, pipeline_details, spoken_texts, team_details
from e2cam.report.steps import Answer
from e2cam.runtime.run import Turn
from e2cam.simulation.marks import Marks
from e2cam.tasks.task import Task


@dataclass(frozen=True)
class Subject:
    """What is explained. The label is of this graph, and perhaps of another question."""

    whole: Team | Pipeline
    question: str
    label: Label | None = None
    other_questions: Sequence[str] = ()  # that this graph was labelled on
    task: Task | None = None  # where its data set is known
    # With no label: what was said in one run of the whole team, and by which model.
    replies: Mapping[Turn, str] = field(default_factory=dict)
    speaker: str = ""

    @property
    def marks(self) -> Marks | None:
        task = self.task
        return Marks.of(task) if task and task.has_marks and isinstance(self.whole, Team) else None

    @property
    def is_labelled(self) -> bool:
        """Whether the label is of this very question."""
        return self.label is not None and self.label.question == self.question


def graph_of(whole: Team | Pipeline) -> Team:
    return whole if isinstance(whole, Team) else whole.graph


def pruned_file(kept: Team | Pipeline) -> dict[str, Any]:
    return team_to_dict(kept) if isinstance(kept, Team) else pipeline_to_dict(kept)


def describe_kept(whole: Team | Pipeline, kept: Team | Pipeline) -> str:
    def sizes(part: Team | Pipeline) -> dict[str, int]:
        if isinstance(part, Team):
            return {"agents": len(part.agents), "edges": len(part.edges)}
        return {"features": len(part.features), "stages": len(part.stages)}

    before = sizes(whole)
    return " and ".join(f"{count} of {before[noun]} {noun}" for noun, count in sizes(kept).items())


def describe_marks(subject: Subject, kept: Team | Pipeline) -> str:
    """Empty where there are none."""
    team, part, marks = graph_of(subject.whole), graph_of(kept), subject.marks
    if marks is None:
        return ""
    if marks.all_kept(team, part):
        return "All that is needed by the marks is kept."
    lost = [agent for agent in marks.needed_agents(team) if agent not in part.agent_ids]
    lost = lost or [str(edge) for edge in marks.needed_edges(team) if edge not in part.edges]
    return f"Needed by the marks, and removed: {', '.join(lost)}."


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
    texts = spoken_texts(label) if label else subject.replies
    if isinstance(whole, Team):
        own = texts if subject.is_labelled else subject.replies
        diagram = team_diagram(whole, own, subject.marks.supporting if subject.marks else ())
        details = team_details(whole, label, texts)
    else:
        versions = [whole, *(stop.kept for stop in (sweep.stops if sweep else ()))]
        stages = {stage.id for stage in whole.stages}
        edges = (edge for version in versions for edge in graph_of(version).edges)
        reads = list(dict.fromkeys(edge for edge in edges if edge.target in stages))
        diagram, details = pipeline_diagram(whole, reads), pipeline_details(whole, reads, label)
    write_page(
        path,
        "explanation",
        ["explanation.js"],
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
        scores = dict([*stop.scores.agents.items(), *stop.scores.edges.items()])
        return {
            "budget": str(stop.budget),
            "summary": f"keeps {describe_kept(whole, stop.kept)}",
            "marked": describe_marks(subject, stop.kept),
            "caveat": stop.caveat,
            "values": [round(scores[p], 3) if d.is_prunable else None for p, d in details.items()],
            "fates": _fates(list(details), graph_of(whole), graph_of(stop.kept)),
            "file": {key: packed(value) for key, value in pruned_file(stop.kept).items()},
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
    before, after = ({*graph.agent_ids, *graph.edges} for graph in (whole, kept))

    def fate(part: Part) -> str:
        if part not in before:
            return "a" if part in after else "n"
        if part in after:
            return "k"
        return "g" if isinstance(part, Edge) and {part.source, part.target} - after else "r"

    return "".join(map(fate, parts))
