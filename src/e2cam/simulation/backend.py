"""The simulated back end. It knows the right answers, and reacts only to its prompt and seed."""

import json
import random
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from string import ascii_uppercase

from e2cam.designers.shapes import forward_links
from e2cam.designers.written_pairs import EXAMPLE_PREFIX, ROLE_BULLET, SIZE_PREFIX, WRITER_HEADING
from e2cam.errors import E2camError
from e2cam.hashing import derive_seed
from e2cam.llm.backend import Backend, CallFailedError
from e2cam.llm.calls import Completion, Request
from e2cam.runtime.prompts import MESSAGE_PREFIX, PREVIOUS_ROUND, ROLE_PREFIX, TASK_PREFIX
from e2cam.runtime.running_code import REPORT_PREFIX
from e2cam.simulation.pipeline_stages import SimulatedStages
from e2cam.simulation.pipeline_world import PipelineWorld
from e2cam.simulation.world import VERSION, WRONG_ANSWERS, Heard, World, topic_of
from e2cam.tasks.grading.stdio import lookup_program
from e2cam.tasks.task import Task

_OPENING = "This reply is simulated. It stands for a few lines of working, and then a conclusion."
_FENCE = "```python\n"
_HEADER = re.compile(rf"\n\n{MESSAGE_PREFIX}.*? \((.*)\)(?:{PREVIOUS_ROUND})?:\n(?={_OPENING})")


class SimulatedBackend(Backend):
    concurrency = 16

    def __init__(
        self, world: World, tasks: Iterable[Task], pipelines: PipelineWorld | None = None
    ) -> None:
        self.identity = f"simulated/{VERSION}/world-{world.seed}"
        self._world = world
        self._replies = {task.statement: _replies_to(task) for task in tasks}
        self._pipelines = pipelines or PipelineWorld(world.seed)

    @cached_property
    def _stages(self) -> SimulatedStages:
        programs = {
            statement: right.partition(_FENCE)[2].removesuffix("\n```")
            for statement, (right, *_) in self._replies.items()
            if _FENCE in right
        }
        return SimulatedStages(self._pipelines, programs)

    async def complete(self, request: Request) -> Completion:
        # The question may follow an example. Simulated agents ignore what a run of code showed.
        asked = [m.content for m in request.messages if m.role == "user"]
        user = next(text for text in reversed(asked) if not text.startswith(REPORT_PREFIX.lstrip()))
        system, user = request.messages[0].content, re.sub(f"{REPORT_PREFIX}.*", "", user)
        noise = random.Random(derive_seed(self.identity_of(request), system, user, request.seed))
        if system == WRITER_HEADING:
            text = _written_pair(user, noise)
        elif request.schema:
            text = self._stages.reply(system, user, request.schema, noise)
        else:
            text = self._answer(system, user, noise)
        return Completion(text, "stop", len(system.split()) + len(user.split()), len(text.split()))

    def _answer(self, system: str, user: str, noise: random.Random) -> str:
        body = user.removeprefix(TASK_PREFIX).rpartition("\n\n")[0]
        statement, *messages = _HEADER.split(body)
        if statement not in self._replies:
            raise CallFailedError("rejected", "The simulated back end does not know this task.")
        right, *wrong = self._replies[statement]
        inbox = [
            Heard(role, text == right)
            for role, text in zip(messages[::2], messages[1::2], strict=True)
        ]
        is_right = noise.random() < self._chance(system, statement, inbox)
        return right if is_right else noise.choice(wrong)

    def _chance(self, system: str, statement: str, inbox: list[Heard]) -> float:
        if system.startswith(ROLE_PREFIX):
            role = system.removeprefix(ROLE_PREFIX).partition("\n")[0]
            return self._world.agent_chance(role, topic_of(statement), inbox)
        right = sum(heard.right for heard in inbox)
        return self._world.decider_chance(right, len(inbox) - right)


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
