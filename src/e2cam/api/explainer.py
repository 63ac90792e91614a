"""`e2cam.train` and `e2cam.load_explainer`, and pruning with what they return."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, overload

import torch
from torch_geometric.explain import Explanation

from e2cam.designers.topology import spelled_out
from e2cam.errors import E2camError
from e2cam.explainer.data import LabelDataset
from e2cam.explainer.options import TrainingOptions
from e2cam.explainer.trained import TrainedExplainer
from e2cam.graph.budget import AUTO, parse_budget
from e2cam.graph.pruning import Scores
from e2cam.graph.team import Part, Team
from e2cam.llm.backend import Model
from e2cam.plugins import TARGET, shipped
from e2cam.pruners.answering import Answer, task_of
from e2cam.runtime.roles import dealt
from e2cam.runtime.threads import blocking, let_loop_turn
from e2cam.settings import StrPath, path_of, validated
from e2cam.tasks.task import Task
from e2cam.workflows.answer import answer
from e2cam.workflows.train import TrainSettings
from e2cam.workflows.train import run as run_training

Question = str | Task
Keep = Collection[Part]
Teams = Team | Iterable[Team]
Labels = StrPath | Iterable[StrPath]
_GROUPS = ("model", "loss", "encoder", "features", "target", "optimizer", "callbacks")


class Explainer:
    """Prunes teams with no LLM call. A budget is `E25+N20`, `T0.4`, `A50` or `auto`."""

    def __init__(self, folder: StrPath, trust_code: bool = False) -> None:
        self.folder: Path = path_of(folder)
        self._trained = TrainedExplainer.load(self.folder, trust_code)

    def __repr__(self) -> str:
        return f"Explainer({str(self.folder)!r})"

    @overload
    def prune(self, team: Team, question: Question, budget: str, keep: Keep = ()) -> Team: ...  # type: ignore[overload-overlap]
    @overload
    def prune(
        self, team: Teams, question: Iterable[Question], budget: str, keep: Keep = ()
    ) -> list[Team]: ...
    def prune(
        self, team: Teams, question: Question | Iterable[Question], budget: str, keep: Keep = ()
    ) -> Team | list[Team]:
        """The smaller team for a question, or a list for many, with one team or one for each."""
        teams, questions = _paired(team, question)
        pinned = [each.pinning(keep) for each in teams]
        pruned = self._trained.prune(pinned, questions, cut := parse_budget(str(budget)))
        if cut == AUTO and (calibration := self._trained.calibration):
            pruned = list(map(calibration.vouching_for, pruned))
        return pruned[0] if isinstance(question, Question) else pruned

    @overload
    def score(self, team: Team, question: Question, budget: str) -> Scores: ...  # type: ignore[overload-overlap]
    @overload
    def score(self, team: Teams, question: Iterable[Question], budget: str) -> list[Scores]: ...
    def score(
        self, team: Teams, question: Question | Iterable[Question], budget: str
    ) -> Scores | list[Scores]:
        """What `prune` goes by: a score from 0 to 1 for each agent and edge. The lowest go."""
        scores = self._trained.score(*_paired(team, question), parse_budget(str(budget)))
        return scores[0] if isinstance(question, Question) else scores

    def explain(self, team: Team, question: Question, budget: str) -> Explanation:
        """`score` as a PyG explanation, whose rows follow `team.agents` and `team.edges`."""
        (team,), (text,) = _paired(team, question)
        scores = self.score(team, question, budget)
        return Explanation(
            **self._trained.team_graph(team, text),
            node_mask=torch.tensor(list(scores.agents.values())).view(-1, 1),
            edge_mask=torch.tensor(list(scores.edges.values())),
        )

    async def run_async(
        self,
        team: Team,
        question: Question,
        llm: Model | None = None,
        *,
        budget: str = "A50",
        max_steps: int | None = None,
        seed: int = 0,
        cache_dir: StrPath | None = None,
    ) -> Answer:
        """Ask only as much of the team as the budget allows. Only a `cache_dir` stores calls."""
        await let_loop_turn()
        (team,), _ = _paired(team, question)
        task, cut = task_of(self._trained.card.kinds, question), parse_budget(str(budget))
        return await answer(self._trained, team, task, cut, llm, cache_dir, seed, max_steps)

    run = blocking(run_async)


def load_explainer(folder: StrPath, trust_code: bool = False) -> Explainer:
    """From the output folder of `e2cam.train` or of `e2cam train`.

    One with a model or an encoder from outside e2cam imports that code, and so needs `trust_code`.
    """
    return Explainer(folder, trust_code)


def _paired(team: Teams, question: Question | Iterable[Question]) -> tuple[list[Team], list[str]]:
    many = isinstance(question, Iterable) and not isinstance(question, str | Mapping)
    asked = list(question) if many and isinstance(question, Iterable) else [question]
    texts = [item.statement if isinstance(item, Task) else item for item in asked]
    questions = [text for text in texts if isinstance(text, str) and text.strip()]
    if len(questions) < len(texts):
        raise E2camError("Each question must be a task, or text that is not empty.")
    if isinstance(team, Team) or not isinstance(team, Iterable):
        teams = [spelled_out(team)] * len(questions)
    elif len(teams := list(map(spelled_out, team))) != len(questions) or not many:
        raise E2camError(
            f"There are {len(teams)} teams for {len(questions)} question(s). Give one team, or a "
            "list of each."
        )
    pairs = zip(teams, asked, strict=True)
    return [dealt(own, item) if isinstance(item, Task) else own for own, item in pairs], questions


def train(
    labels: Labels,
    *,
    out: StrPath,
    model: Any = None,
    trainer: Any = None,
    seed: int = 0,
    **settings: Any,
) -> Explainer:
    """Distil one label folder, or several, into an explainer in `out`. The same call resumes.

    The settings are those of `e2cam train`. A group takes an option's name, as in `model="gine"`,
    a class of your own, or a dict of keys, as in `trainer={"max_epochs": 50}`.
    """
    chosen = _settings(labels, settings | {"model": model, "trainer": trainer, "seed": seed})
    run_training(chosen.model_copy(update={"out": path_of(out)}))
    return Explainer(out, trust_code=True)


def load_dataset(labels: Labels, **settings: Any) -> LabelDataset:
    """A graph for each label, with the features and targets that `train` would learn from."""
    return _settings(labels, settings).label_data().dataset


def _settings(labels: Labels, settings: Mapping[str, Any]) -> TrainSettings:
    many = labels if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]
    given = {key: value for key, value in settings.items() if value is not None}
    options = TrainingOptions()
    if given.get("model") == "adaptive":  # which stands for changes to the other groups
        changes = shipped("model", given.pop("model"))
        options = options.changed(**{key: changes[key] for key in changes.keys() - {"defaults"}})
    for key, value in given.items():
        if key in _GROUPS and isinstance(value, str):
            given[key] = shipped(key, value)
        elif key in _GROUPS and callable(value):
            given[key] = {TARGET: f"{value.__module__}.{value.__qualname__}"}
    paths = list(map(path_of, many))
    return validated(TrainSettings, dict(options.changed(**given)) | {"labels": paths})
