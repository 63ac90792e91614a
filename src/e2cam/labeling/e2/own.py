"""A labeler from outside e2cam, which a config names by `_target_`."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from e2cam.errors import E2camError
from e2cam.graph.pruning import Scores
from e2cam.graph.team import Team
from e2cam.hashing import digest
from e2cam.labeling.labeler import Labeler
from e2cam.labeling.labels import Label, LabelProtocol, MeasuredRun
from e2cam.llm.calls import Sampling
from e2cam.plugins import Spec, build, code_digest
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Outcome, Task


@dataclass(frozen=True, kw_only=True)
class OwnLabeler(Labeler):
    method: Any  # has `most_calls` and `effects`, as docs/explainer.md says

    def most_calls(self, task: Task, team: Team) -> int:
        return team.calls + int(self.method.most_calls(team))

    async def _measure(self, label: Label, task: Task, team: Team, runner: Runner) -> Label:
        async def run(part: Team, repetition: int = 0) -> Outcome:
            return (await runner.measure(self._spec(task, part, repetition)))[0]

        intact = MeasuredRun.of((), 0, *await runner.measure(self._spec(task, team, 0)))
        found, name = await self.method.effects(team, run), type(self.method).__name__
        if not (isinstance(found, Scores) and found.by_part.keys() <= set(team.parts)):
            raise E2camError(f"{name} must return e2cam.Scores, by the team's own ids and edges.")
        effects = {part: float(found.by_part.get(part, 0)) for part in team.parts}
        if not all(-1 <= effect <= 1 for effect in effects.values()):
            raise E2camError(f"{name} must give effects from -1 to 1.")
        measured = {part: {"effect": effect, "utility": effect} for part, effect in effects.items()}
        return label.with_parts(measured, runs=(intact,), utility_rule=None)


class OwnOptions(BaseModel):
    name: Literal["own"] = "own"
    spec: Spec

    def labeler(self, dataset: str, llm: str, sampling: Sampling, seed: int, *_: object) -> Labeler:
        """Labels from before an edit of its code are never mixed with new ones."""
        conditions = LabelProtocol(
            labeler="own",
            llm=llm,
            sampling=sampling,
            seed=seed,
            repetitions=1,
            paired=True,
            options=(("settings", digest(self.spec)[:12]), ("code", code_digest(self.spec))),
        )
        return OwnLabeler(dataset, conditions, method=build(self.spec))
