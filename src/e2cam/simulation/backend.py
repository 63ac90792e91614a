"""The simulated back end. It knows the right answers, and reacts only to its prompt and seed."""

import json
import random
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from string import ascii_uppercase

from e2cam.designers.shapes import forward_links
from e2cam.designers.written_pairs import EXAMPLE_PREFIX, ROLE_BULLET, SIZE_PREFIX, WRITER_HEADING
from e2cam.errors import E2camError
from e2cam.hashing import derive_seed, digest
from e2cam.llm.backend import Backend, CallFailedError, Model
from e2cam.llm.calls import Completion, Request
from e2cam.runtime.prompts import MESSAGE_PREFIX, PREVIOUS_ROUND, ROLE_PREFIX, TASK_PREFIX
from e2cam.runtime.running_code import REPORT_PREFIX
from e2cam.settings import checked
from e2cam.simulation.marks import MARKED, Marks
from e2cam.simulation.pipelines import PipelineWorld, SimulatedStages
from e2cam.simulation.world import VERSION, WRONG_ANSWERS, Heard, World, topic_of
from e2cam.tasks.grading.stdio import lookup_program
from e2cam.tasks.task import Task

_OPENING = "This reply is simulated. It stands for a few lines of working, and then a conclusion."
_FENCE = "```python\n"
_HEADER = re.compile(rf"\n\n{MESSAGE_PREFIX}.*? \((.*)\)(?:{PREVIOUS_ROUND})?:\n(?={_OPENING})")


@checked
class Simulated(Model):
    """No model: a planted world that knows the answers, for trying code out."""

    name = "simulated"

    world: int = 0  # the seed of the planted world

    def _backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend:
        return SimulatedBackend(World(self.world), tasks)


class SimulatedBackend(Backend):
    """Ideal readers answer the tasks with marks, and the planted world all others."""

    concurrency = 16

    def __init__(
        self, world: World, tasks: Sequence[Task], pipelines: PipelineWorld | None = None
    ) -> None:
        self._world, self._pipelines = world, pipelines or PipelineWorld(world.seed)
        self._replies = {task.statement: _replies_to(task) for task in tasks if not task.has_marks}
        self._marks = {task.id: Marks.of(task) for task in tasks if task.has_marks}
        # No prompt holds the marks, so stored replies must be told apart by them.
        self._digests = {name: digest(m.task.plain)[:12] for name, m in self._marks.items()}
        self.identity = self._planted = f"simulated/{VERSION}/world-{world.seed}"
        if self._marks:
            self.identity = f"{MARKED} + {self._planted}" if self._replies else MARKED

    def identity_of(self, request: Request) -> str:
        if not self._marks:
            return super().identity_of(request)
        if request.affinity in self._marks:
            return f"{MARKED}/{self._digests[request.affinity]}"
        return self._planted if request.model is None else f"{self._planted}/{request.model}"

    @cached_property
    def _stages(self) -> SimulatedStages:
        programs = {
            statement: right.partition(_FENCE)[2].removesuffix("\n```")
            for statement, (right, *_) in self._replies.items()
            if _FENCE in right
        }
        return SimulatedStages(self._pipelines, programs)

    async def complete(self, request: Request) -> Completion:
        system = request.messages[0].content
        if marks := self._marks.get(request.affinity):
            text = marks.reply(system, user := request.messages[1].content)
        else:
            # The question may follow an example. Simulated agents ignore what a run of code showed.
            asked = [m.content for m in request.messages if m.role == "user"]
            user = next(t for t in reversed(asked) if not t.startswith(REPORT_PREFIX.lstrip()))
            text = self._reply(request, system, user := re.sub(f"{REPORT_PREFIX}.*", "", user))
        return Completion(text, "stop", len(system.split()) + len(user.split()), len(text.split()))

    def _reply(self, request: Request, system: str, user: str) -> str:
        noise = random.Random(derive_seed(self.identity_of(request), system, user, request.seed))
        if system == WRITER_HEADING:
            return _written_pair(user, noise)
        if request.schema:
            return self._stages.reply(system, user, request.schema, noise)
        statement, *messages = _HEADER.split(user.removeprefix(TASK_PREFIX).rpartition("\n\n")[0])
        if statement not in self._replies:
            raise CallFailedError("rejected", "The simulated back end does not know this task.")
        right, *wrong = self._replies[statement]
        senders, are_right = messages[::2], [text == right for text in messages[1::2]]
        if system.startswith(ROLE_PREFIX):
            role = system.removeprefix(ROLE_PREFIX).partition("\n")[0]
            inbox = list(map(Heard, senders, are_right))
            chance = self._world.agent_chance(role, topic_of(statement), inbox)
        else:
            chance = self._world.decider_chance(are_right.count(True), are_right.count(False))
        return right if noise.random() < chance else noise.choice(wrong)


def _replies_to(task: Task) -> list[str]:
    return [f"{_OPENING}\n{ending}" for ending in _endings(task)[: 1 + WRONG_ANSWERS]]


def _endings(task: Task) -> list[str]:
    """The right ending, then wrong ones."""
    if task.kind == "code":
        right, opening = task.answer, f"def {task.entry_point}(*args):\n    "
        if task.harness == "stdio":
            right, opening = lookup_program(task), "input()\n"
        if not right:
            is_external = task.harness == "external"
            source = "dataset.path=CoderEval4Python.json" if is_external else "canonical_solution"
            raise E2camError(
                f"llm=simulated needs a reference solution for code task {task.id}. Give it as "
                f"{source}, or choose another back end."
            )
        broken = [f"{opening}raise {fault}" for fault in ("ValueError", "KeyError", "IndexError")]
        return [f"```python\n{code}\n```" for code in [right, *broken]]
    task = replace(task, answer=task.answer or ("A" if task.choices else "1"))
    if task.kind == "choice":
        right_text = task.choices[ascii_uppercase.index(task.answer)]
        wrong = [ascii_uppercase[i] for i, text in enumerate(task.choices) if text != right_text]
    else:
        wrong = [str(-9001 - offset) for offset in range(WRONG_ANSWERS + 1)]
    return [f"Answer: {a}" for a in [task.answer, *(a for a in wrong if a != task.answer)]]


def _written_pair(prompt: str, noise: random.Random) -> str:
    """For OFA-MAS: the prompt's own example, with a random team. It tells nothing of the world."""
    instructions, _, example = prompt.partition(EXAMPLE_PREFIX)
    offered = re.findall(rf"(?m)^{ROLE_BULLET}([^:\n]*)", instructions)
    size = int(instructions.partition(SIZE_PREFIX)[2].split()[0])
    roles = noise.choices(offered, k=size)
    edges = forward_links("random", range(1, size + 1), noise)
    return json.dumps({"question": example, "roles": roles, "edges": edges})
