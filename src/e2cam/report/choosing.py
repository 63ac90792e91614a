"""Which question, which team or pipeline, and which label `e2cam explain` is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self, get_args

from pydantic import model_validator

from e2cam.designers.topology import AnyTopology
from e2cam.errors import E2camError, suggest
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id
from e2cam.io.bundled import EXAMPLE_LABELS, EXAMPLES, SPECIALISTS_HELD_OUT
from e2cam.labeling.cam.analysis import Analysis
from e2cam.labeling.cam.pipeline import Pipeline, read_pipeline
from e2cam.labeling.cam.settings import AnyPipeline, PipelineSettings
from e2cam.labeling.label_file import read_labels
from e2cam.labeling.labels import Label
from e2cam.runtime.run import Turn
from e2cam.settings import Section, UserPath
from e2cam.simulation.marks import Marks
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


class _Heading(NamedTuple):
    """Enough of a label to choose it by. A file's labels may not all fit in memory."""

    place: int
    task_id: str
    graph_id: str
    question: str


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
    stored = read_labels(settings.labels) if settings.labels else ()
    question, labels, task = settings.question, _candidates(settings, stored), None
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
        first = stored[(own or labels)[0].place]
        wholes = [Analysis.of(first).read_pipeline() if first.analysis else first.read_team()]
        if others := list(dict.fromkeys(label.graph_id for label in own))[1:]:
            notes.append(f"The task has other labelled teams. graph_id= picks {', '.join(others)}.")

    by_id = {graph_id(graph_of(whole)): whole for whole in wholes}
    label = next((stored[x.place] for x in [*own, *labels] if x.graph_id in by_id), None)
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
    pinned = whole.pinning(keep) if isinstance(whole, Team) else whole
    subject = Subject(pinned, question, label, others[:_MOST_OTHERS], task)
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


def _candidates(settings: SubjectSettings, stored: Sequence[Label]) -> list[_Heading]:
    """The finished labels that task_id and graph_id allow."""
    if settings.labels is None:
        return []
    if not stored:
        raise E2camError(f"{settings.labels} holds no label. Run `e2cam label` first.")
    labels = {
        _Heading(n, x.task_id, x.graph_id, x.question): x.failure for n, x in enumerate(stored)
    }
    for key, wanted in (("task_id", settings.task_id), ("graph_id", settings.graph_id)):
        known = dict.fromkeys(getattr(label, key) for label in labels)
        if wanted is not None and wanted not in known:
            raise E2camError(f"{settings.labels} has no {key} {wanted!r}. {suggest(wanted, known)}")
        labels = {x: failure for x, failure in labels.items() if wanted in (None, getattr(x, key))}
    first, failure = next(iter(labels.items()))
    if failure and all(labels.values()):
        raise E2camError(
            f"Labelling {first.task_id} failed: {failure.reason} Repeat the labelling command, or "
            "choose another task_id."
        )
    return [label for label, failure in labels.items() if not failure]


def _chosen_task(dataset: Dataset, task_id: str | None, question: str | None) -> Task:
    splits = dict.fromkeys((dataset.split_for("test"), dataset.split_for("calibration")))
    tasks = [task for split in splits for task in dataset.load(split)]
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


def _pipeline(settings: PipelineSettings) -> Pipeline:
    """Nothing is run, so a stage may name any back end."""
    stages = read_pipeline(settings.path).stages if settings.path else ()
    return settings.load([*settings.backends.values(), *(stage.backend for stage in stages)])
