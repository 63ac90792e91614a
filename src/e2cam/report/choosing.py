"""Which question, which team or pipeline, and which label `e2cam explain` is about."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self, get_args

from pydantic import model_validator

from e2cam.designers.topology import AnyTopology
from e2cam.errors import E2camError, suggest
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id, team_from_dict
from e2cam.io.bundled import EXAMPLE_LABELS, EXAMPLES, SPECIALISTS_HELD_OUT
from e2cam.labeling.cam.analysis import Analysis
from e2cam.labeling.cam.pipeline import Pipeline, read_pipeline
from e2cam.labeling.cam.settings import AnyPipeline, PipelineSettings
from e2cam.labeling.label_file import read_labels
from e2cam.labeling.labels import Failure, Label
from e2cam.report.explanation_page import Subject, graph_of
from e2cam.settings import Section, UserPath
from e2cam.tasks.datasets.sources import AnyDataset, Dataset, MultihopName, dataset_named
from e2cam.tasks.datasets.specialists import question_of
from e2cam.tasks.datasets.task_file import read_tasks
from e2cam.tasks.task import Domain, Task

_MOST_OTHERS = 20


class SubjectSettings(Section):
    explainer: UserPath | None = None  # the output folder of `e2cam train`; null: runs/explainer
    topology: AnyTopology | None = None  # null: the team of the labels, or else the example team
    pipeline: AnyPipeline | None = None  # to explain its features in place of a team
    dataset: AnyDataset | None = None  # where task_id is, with its documents and marks
    question: str | None = None  # null: that of the labelled task, or else an example
    domain: Domain | None = None  # the roles of a shape or a designer: maths, knowledge or code
    labels: UserPath | None = None  # the output folder of `e2cam label`, for what was measured
    task_id: str | None = None  # null: the task with this question, or else the first
    graph_id: str | None = None  # which of the task's teams, if it was labelled with several

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        if self.topology and self.pipeline:
            raise E2camError("Give topology or pipeline, and not both.")
        if self.question is not None and not self.question.strip():
            raise E2camError("The question is empty. Give the question's text.")
        has_team = self.topology or self.pipeline
        if self.dataset and not (self.labels or has_team):
            raise E2camError("dataset gives only the task. Add a team, as in topology=readers.")
        if has_team and not self.labels and (self.graph_id or (self.task_id and not self.dataset)):
            raise E2camError(
                "task_id and graph_id choose among labels. Add labels=DIR, or for a task that has "
                "no label, its dataset=NAME."
            )
        return self


@dataclass(frozen=True)
class _Heading:
    """Enough of a label to choose it by. A file's labels may not all fit in memory."""

    task_id: str
    graph_id: str
    question: str
    failure: Failure | None
    read: Callable[[], Label]


def choose_subject(settings: SubjectSettings, keep: Sequence[str]) -> tuple[Subject, list[str]]:
    """With notes on all that was chosen for the user."""
    notes = []
    if not (settings.labels or settings.topology or settings.pipeline):
        # The team that `e2cam train` learns by default knows only its own benchmark's facts.
        chosen = settings.question, settings.explainer, keep
        is_default = not any((*chosen, settings.task_id, settings.graph_id))
        is_default |= question_of(settings.task_id or "") is not None
        example = SPECIALISTS_HELD_OUT if is_default else EXAMPLE_LABELS
        settings = settings.model_copy(update={"labels": example})
        notes.append("This is the example team. Give your own with topology=file topology.path=….")
    question, labels = settings.question, _candidates(settings)
    task = None
    if settings.dataset and not labels:
        task = _chosen_task(settings.dataset, settings.task_id, question)
        if question is None and settings.task_id is None:
            notes.append(f"This is the first task, {task.id}. task_id= picks another.")
        question = task.statement
    elif question is None and labels:
        question = labels[0].question
        if settings.task_id is None:
            notes.append(
                f"This is the first labelled task, {labels[0].task_id}. task_id= picks another."
            )
    elif question is None:
        examples = EXAMPLES / ("code.jsonl" if settings.pipeline else "calibration.jsonl")
        question = read_tasks(examples)[0].statement
        notes.append('This is an example question. Give your own with question="…".')
    own = [label for label in labels if label.question.split() == question.split()]
    question = own[0].question if own else question
    if own:
        task = _labelled_task(settings.dataset, own[0], notes)

    wholes: Sequence[Team | Pipeline]
    if settings.pipeline:
        wholes = [_pipeline(settings.pipeline)]
    elif settings.topology:
        # Labels do not store a task's domain, so unless one is given, there is a team for each.
        domains: Sequence[Domain] = [settings.domain] if settings.domain else get_args(Domain)
        tasks = [Task(own[0].task_id if own else "", "text", d, question) for d in domains]
        cases = settings.topology.cases([task] if task else tasks if labels else tasks[:1])
        wholes = [team for _, team in cases]
    else:
        wholes = [_labelled((own or labels)[0].read())]
        if others := list(dict.fromkeys(label.graph_id for label in own))[1:]:
            notes.append(f"The task has other labelled teams. graph_id= picks {', '.join(others)}.")

    by_id = {graph_id(graph_of(whole)): whole for whole in wholes}
    label = next((label.read() for label in [*own, *labels] if label.graph_id in by_id), None)
    whole = by_id[label.graph_id] if label else wholes[0]
    if keep and not isinstance(whole, Team):
        raise E2camError("`keep` is for teams. Leave it out for a pipeline.")
    held = {text for agent in graph_of(whole).agents for text in agent.documents}
    if task and task.documents and held != {document.shown for document in task.documents}:
        notes.append(f"The team does not hold the documents of {task.id}, so no marks are shown.")
        task = None
    elif held and own and not task:
        notes.append("To see marks, give the task's file as dataset=file dataset.path=….")
    others = [x.question for x in labels if x.graph_id in by_id and x.question != question]
    subject = Subject(
        whole.pinning(keep) if isinstance(whole, Team) else whole,
        question,
        label,
        others[:_MOST_OTHERS],
        task,
    )
    if labels and not label:
        notes.append(
            "The labels are of another team or pipeline, so no measurement is shown. Leave out "
            "topology and pipeline to see the labelled one."
        )
    elif label and not subject.is_labelled:
        notes.append(
            f"The labels are for another question: every message, answer and effect shown is of "
            f"{label.task_id}, and none was measured on this question."
        )
    return subject, notes


def _candidates(settings: SubjectSettings) -> list[_Heading]:
    """The finished labels that task_id and graph_id allow."""
    if settings.labels is None:
        return []
    stored = read_labels(settings.labels)
    labels = [
        _Heading(x.task_id, x.graph_id, x.question, x.failure, partial(stored.__getitem__, index))
        for index, x in enumerate(stored)
    ]
    if not labels:
        raise E2camError(f"{settings.labels} holds no label. Run `e2cam label` first.")
    for key, wanted in (("task_id", settings.task_id), ("graph_id", settings.graph_id)):
        known = dict.fromkeys(getattr(label, key) for label in labels)
        if wanted is not None and wanted not in known:
            raise E2camError(f"{settings.labels} has no {key} {wanted!r}. {suggest(wanted, known)}")
        labels = [label for label in labels if wanted in (None, getattr(label, key))]
    if all(label.failure for label in labels) and (failure := labels[0].failure):
        raise E2camError(
            f"Labelling {labels[0].task_id} failed: {failure.reason} Repeat the labelling "
            "command, or choose another task_id."
        )
    return [label for label in labels if not label.failure]


def _tasks(dataset: Dataset) -> list[Task]:
    splits = dict.fromkeys((dataset.split_for("test"), dataset.split_for("calibration")))
    return [task for split in splits for task in dataset.load(split)]


def _chosen_task(dataset: Dataset, task_id: str | None, question: str | None) -> Task:
    tasks = _tasks(dataset)
    if not (named := [task for task in tasks if task_id in (None, task.id)]):
        hint = suggest(task_id or "", [task.id for task in tasks])
        raise E2camError(f"{dataset.title} has no task_id {task_id!r}. {hint}")
    for task in named:
        if question is None or task.statement.split() == question.split():
            return task
    raise E2camError(
        f"{task_id or dataset.title} does not have this question. Choose a task by task_id= alone."
    )


def _labelled_task(dataset: Dataset | None, label: _Heading, notes: list[str]) -> Task | None:
    """Labels hold no marks. A benchmark's are found by the task's id, with no dataset given."""
    if dataset:
        return _chosen_task(dataset, label.task_id, label.question)
    for name in get_args(MultihopName):
        if label.task_id.startswith(f"{name}/"):
            try:
                return _chosen_task(dataset_named(name), label.task_id, label.question)
            except E2camError as error:
                notes.append(f"The marks could not be found. {error}")
    return None


def _labelled(label: Label) -> Team | Pipeline:
    return Analysis.of(label).read_pipeline() if label.analysis else team_from_dict(label.team)


def _pipeline(settings: PipelineSettings) -> Pipeline:
    """Nothing is run, so a stage may name any back end."""
    stages = read_pipeline(settings.path).stages if settings.path else ()
    return settings.load([*settings.backends.values(), *(stage.backend for stage in stages)])
