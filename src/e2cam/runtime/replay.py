"""The back end that answers with published replies of real models."""

import asyncio
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from tokenizers import Tokenizer

from e2cam.errors import E2camError, suggest
from e2cam.hashing import question_digest
from e2cam.llm.backend import Backend, CallFailedError
from e2cam.llm.calls import Completion, Request
from e2cam.runtime.prompts import MESSAGE_PREFIX, ROLE_PREFIX, TASK_PREFIX
from e2cam.tasks.datasets.recorded import RECORDED_MODELS, recorded_replies
from e2cam.tasks.task import Task

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"  # the files hold no counts
_WHY = (
    "Recorded replies were written to the question alone, so nobody can read anybody. Use a team "
    'with no edges and "decider": "vote", such as topology=even, or a live model.'
)


class RecordedBackend(Backend):
    """A reply depends on the model and the question, and never on the prompt or the seed."""

    concurrency = 64

    def __init__(self, model: str | None, tasks: Iterable[Task], data_dir: Path | None) -> None:
        self.identity = f"recorded/{model}" if model else "recorded"
        self._own_model, self._data_dir = model, data_dir
        self._tasks = {task.id: task for task in tasks}

    async def start(self) -> None:
        tokenizer = await asyncio.to_thread(_load_tokenizer)
        self._count = lru_cache(4096)(
            lambda text: len(tokenizer.encode(text, add_special_tokens=False))
        )

    async def complete(self, request: Request) -> Completion:
        system, user = (message.content for message in request.messages)
        task = self._tasks.get(request.affinity)
        if task is None or not system.startswith(ROLE_PREFIX):
            raise E2camError(f"This job needs a reply that was never recorded. {_WHY}")
        if MESSAGE_PREFIX in user.removeprefix(TASK_PREFIX + task.statement):
            raise E2camError(f"The team has edges. {_WHY}")
        text = self._reply(request.model or self._own_model, task)
        return Completion(text, "stop", self._count(system) + self._count(user), self._count(text))

    def _reply(self, model: str | None, task: Task) -> str:
        if model is None:
            raise E2camError(f'Give each agent a "model", or set llm.model. {_WHY}')
        names = ("mmlu_pro",) if task.choices else ("gsm8k", "math")
        if not (benchmarks := [name for name in names if model in RECORDED_MODELS[name]]):
            known = dict.fromkeys(known for name in names for known in RECORDED_MODELS[name])
            raise E2camError(
                f"No replies of {model!r} to such tasks are recorded. {suggest(model, known)}"
            )
        for benchmark in benchmarks:
            replies = recorded_replies(benchmark, model, self._data_dir)
            if (reply := replies.get(question_digest(task.statement))) is not None:
                return reply.strip() or "(no reply)"  # the model's own failure, and not ours
        raise CallFailedError(
            "rejected",
            f"{model} has no recorded reply to {task.id}. Use dataset=gsm8k, math or mmlu_pro, "
            "with dataset.split=train or rest.",
        )


def _load_tokenizer() -> Tokenizer:
    try:
        return Tokenizer.from_pretrained(TOKENIZER)
    except OSError as error:
        raise E2camError(
            f"Cannot download the tokenizer of {TOKENIZER}, which counts the recorded replies' "
            "tokens. Check the connection to the model hub."
        ) from error
