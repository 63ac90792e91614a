"""Pruning one team for one question, with a page that shows why."""

import textwrap
from dataclasses import replace
from typing import TYPE_CHECKING

from e2cam.errors import E2camError
from e2cam.evaluation.pipeline_trials import have_learned
from e2cam.explainer.scope import Use
from e2cam.graph.budget import AUTO, NO_PRUNING, Adaptive, Cut
from e2cam.graph.team import Team
from e2cam.io.console import say
from e2cam.io.files import write_json
from e2cam.io.locks import exclusive
from e2cam.pruners.answering import Answer, replayed_answer, task_of
from e2cam.report.choosing import Subject, SubjectSettings, choose_subject, graph_of
from e2cam.report.explaining import remarks, say_kept, sweep_budgets
from e2cam.report.explanation_page import write_explanation_page
from e2cam.runtime.models import AnyModel
from e2cam.runtime.threads import block_on
from e2cam.settings import UserPath
from e2cam.workflows.answer import answer
from e2cam.workflows.command import (
    DEFAULT_EXPLAINER,
    CommandSettings,
    PruningSettings,
    Result,
)
from e2cam.workflows.session import CACHE_DIR, Session, SessionSettings

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_PRUNED, _PAGE = "pruned.json", "explanation.html"


class ExplainSettings(PruningSettings, SubjectSettings, CommandSettings):
    command = "explain"

    llm: AnyModel | None = None  # runs the team on a question that has no label
    cache_dir: UserPath = CACHE_DIR  # the call store, for llm


def run(settings: ExplainSettings) -> Result:
    subject, notes = choose_subject(settings, settings.keep)
    whole, pruner, sweep, run = subject.whole, _explainer(settings, subject), None, None
    if pruner:
        if settings.budget == AUTO and isinstance(whole, Team):
            models = settings.llm and Session(SessionSettings(llm=settings.llm), ())
            pruner.checked(AUTO, models.use([whole]) if models else Use([whole]))
        sweep = sweep_budgets(pruner, subject, settings.budget)
        notes += remarks(pruner, subject, settings.budget, sweep.chosen)
        if isinstance(cut := pruner.resolve(settings.budget), Adaptive):
            run = _adaptive_run(settings, pruner, subject, cut)
        elif settings.llm and not subject.label and isinstance(whole, Team):
            steps = _answered(settings, pruner, subject, NO_PRUNING).steps
            replies = {(s.agent, s.round - 1): s.reply for s in steps if s.agent in whole.agent_ids}
            llm = settings.llm.backend([subject.task] if subject.task else [])
            subject = replace(subject, replies=replies, speaker=llm.identity)
    else:
        notes.append(
            "Only the labels are shown, and nothing is pruned. To prune, run `e2cam train` or add "
            "explainer=DIR."
        )

    llms = pruner.card.llms if pruner else ()
    title = "team" if isinstance(whole, Team) else "pipeline"
    folder = settings.folder(title, settings.identity, subject.question)
    with exclusive(folder), settings.replacing(folder, [] if sweep else [_PRUNED]) as draft:
        write_explanation_page(draft / _PAGE, subject, sweep, llms, notes, run)
        if sweep:
            write_json(draft / _PRUNED, sweep.chosen.file)
    say(f"Question: {textwrap.shorten(subject.question, 200, placeholder=' …')}")
    for note in notes:
        say(note)
    if subject.label:
        say(f"The labels are runs of {subject.label.conditions.llm}.")
    if sweep:
        say(f"The explainer learned from runs of {', '.join(llms)}.")
        say_kept(subject, sweep.chosen, folder / _PRUNED)
    if run:
        asked = ", ".join(step.agent for step in run.steps)
        say(f"{settings.budget} asks {asked}, and stops at the answer {run.answer}: {run.stopped}.")
    say(f"Open {folder / _PAGE} in a browser.")
    return Result(folder, value=run)


def _answered(
    settings: ExplainSettings, explainer: "TrainedExplainer", subject: Subject, budget: Cut
) -> Answer:
    task = subject.task or task_of(explainer.card.kinds, subject.question)
    team = graph_of(subject.whole)
    return block_on(answer(explainer, team, task, budget, settings.llm, settings.cache_dir))


def _adaptive_run(
    settings: ExplainSettings, explainer: "TrainedExplainer", subject: Subject, budget: Adaptive
) -> Answer:
    team, label = graph_of(subject.whole), subject.label
    if settings.llm:
        return _answered(settings, explainer, subject, budget)
    if not (label and label.grades_agents and subject.is_labelled):
        raise E2camError(
            f"{budget} reads the agents' replies. Add a model, as in llm=server, or choose a task "
            "that labeler=fast has labelled, with labels=DIR task_id=ID."
        )
    return replayed_answer(explainer, team, label, budget)


def _explainer(settings: ExplainSettings, subject: Subject) -> "TrainedExplainer | None":
    """None where none was asked for, the usual one will not do, and there is a label to show."""
    is_optional = settings.explainer is None and subject.label is not None
    if settings.explainer is None and not DEFAULT_EXPLAINER.is_dir():
        if is_optional:
            return None
        raise E2camError(
            f"There is no explainer in {DEFAULT_EXPLAINER}. Make one with `e2cam train`, or give "
            "explainer=DIR."
        )
    (pruner,) = settings.explainers([settings.explainer or DEFAULT_EXPLAINER])
    if isinstance(subject.whole, Team) or have_learned([pruner], "omission"):
        return pruner
    if is_optional:
        return None
    raise E2camError(
        "The explainer has never seen a feature omitted, so it cannot prune a pipeline. Train one "
        "on the output of `e2cam label labeler=cam`."
    )
