"""Ideal readers: the back end for tasks with marks. It reacts only to what its prompt holds."""

from collections.abc import Sequence

from e2cam.hashing import digest
from e2cam.llm.calls import Completion, Request
from e2cam.runtime.prompts import REPORT_FORMAT, TASK_PREFIX, documents_in
from e2cam.simulation.backend import SimulatedBackend
from e2cam.simulation.marks import Marks
from e2cam.simulation.world import World
from e2cam.tasks.task import Task

MARKED = "marked/1"  # a change to the rules or to a reply needs a new version
_OPENING = 30  # words of a document, with its title, that a message carries


class MarkedBackend(SimulatedBackend):
    """Tasks with no marks are left to the planted world."""

    def __init__(self, world: World, tasks: Sequence[Task]) -> None:
        others = [task for task in tasks if not task.has_marks]
        super().__init__(world, others)
        self._tasks = {task.id: (task, Marks.of(task)) for task in tasks if task.has_marks}
        # No prompt holds the marks, so stored replies must be told apart by them.
        self._identities = {
            name: f"{MARKED}/{digest(task.plain)[:12]}" for name, (task, _) in self._tasks.items()
        }
        self._planted = SimulatedBackend(world, ())
        self.identity = f"{MARKED} + {self.identity}" if others else MARKED

    def identity_of(self, request: Request) -> str:
        return self._identities.get(request.affinity) or self._planted.identity_of(request)

    async def complete(self, request: Request) -> Completion:
        if request.affinity not in self._tasks:
            return await super().complete(request)
        task, marks = self._tasks[request.affinity]
        system, user = request.messages[0].content, request.messages[1].content
        inbox = user.removeprefix(TASK_PREFIX + task.statement)
        heard = {text for text in marks.supporting if _opening(text) in inbox}
        held = documents_in(system, [document.shown for document in task.documents])
        passed = marks.passed_on(held, not heard.isdisjoint(marks.first_hops))
        if user.endswith(REPORT_FORMAT):
            text = "\n".join(map(_opening, passed)) or "I hold no documents."
        else:
            text = f"Answer: {_answer(task, marks.supporting <= heard.union(passed))}"
        return Completion(text, "stop", len(system.split()) + len(user.split()), len(text.split()))


def _opening(document: str) -> str:
    return " ".join(document.split(maxsplit=_OPENING)[:_OPENING]) + " …"


def _answer(task: Task, is_right: bool) -> str:
    return (task.answers[0] or ("A" if task.choices else "1")) if is_right else "I cannot tell"
