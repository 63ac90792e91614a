"""Other versions of a problem's features: wrong ones, reworded ones, and mended ones."""

import asyncio
import random
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from e2cam.hashing import derive_seed
from e2cam.labeling.cam import prompts
from e2cam.labeling.cam.analysis import ACCEPTED, Corruption, Verdict
from e2cam.labeling.cam.edits import EDITS, SAME_SIGNATURE
from e2cam.labeling.cam.execution import JsonClient, properties_of, run_pipeline, unless_unusable
from e2cam.labeling.cam.meaning import compare
from e2cam.labeling.cam.pipeline import Documents, Pipeline, Stage, Value
from e2cam.labeling.cam.prompts import CORRUPT, REWORD, as_text
from e2cam.labeling.cam.settings import CamOptions
from e2cam.runtime.concurrency import all_or_none
from e2cam.tasks.task import Task

_SAME_MEANING = "reworded", "unchecked"  # the verdicts that a paraphrase may get


@dataclass(frozen=True)
class Corrupter:
    pipeline: Pipeline
    options: CamOptions
    baseline: JsonClient  # of the unperturbed run
    documents: Documents
    donors: Sequence[Task]

    async def corrupt(
        self, features: Collection[str], client: JsonClient, used: Documents
    ) -> tuple[Documents, list[Corruption]]:
        """With every attempt. Those in `used` are not made again."""
        return await self._alter(CORRUPT, self.options.operators, features, client, used)

    async def paraphrase(
        self, instruction: str, features: Collection[str], client: JsonClient
    ) -> Documents:
        """Less those that came back unchanged, or with another meaning, at each attempt."""
        operators = [SAME_SIGNATURE] if instruction == REWORD else []
        operators += ["llm"] * _llm_attempts(self.options)
        return (await self._alter(instruction, operators, features, client, {}))[0]

    async def _alter(
        self,
        instruction: str,
        operators: Sequence[str],
        features: Collection[str],
        client: JsonClient,
        used: Documents,
    ) -> tuple[Documents, list[Corruption]]:
        """Each operator tries the features that those before it left."""
        found: dict[str, Value] = {}

        async def propose(turn: int, names: list[str]) -> dict[str, Value | None]:
            operator = operators[turn]
            rng = random.Random(derive_seed(client.stream, client.task.id, turn))
            if operator == "llm":
                nth = operators[:turn].count("llm")
                job = rewrite(instruction, self.pipeline, names, self.documents, client, nth)
                return {**dict.fromkeys(names), **(await unless_unusable(job) or {})}
            if operator == "borrow":
                return {n: value for n, value in (await self._borrow(rng)).items() if n in names}
            edits = {
                n: [v for v in _edited(operator, self.documents[n]) if v != used.get(n)]
                for n in names
            }
            return {name: rng.choice(values) for name, values in edits.items() if values}

        async def attempt(name: str, value: Value | None, operator: str) -> Corruption:
            verdict: Verdict = "unchecked"
            old = self.documents[name]
            if value is None or _words(value) in ([], _words(old), _words(used.get(name, ""))):
                verdict = "unchanged"
            elif operator != SAME_SIGNATURE and self.options.nli:
                texts = as_text(old), as_text(value)
                verdict = await asyncio.to_thread(compare, *texts, self.options)
            if value and verdict in (ACCEPTED if instruction == CORRUPT else _SAME_MEANING):
                found[name] = value
            return Corruption(feature=name, operator=operator, value=value, verdict=verdict)

        async def of_stage(stage: Stage) -> list[Corruption]:
            made = []
            for turn, operator in enumerate(operators):
                if names := [n for n in stage.names if n in features and n not in found]:
                    proposed = await propose(turn, names)
                    made += [await attempt(n, value, operator) for n, value in proposed.items()]
            return made

        attempts = chain.from_iterable(await all_or_none(map(of_stage, self.pipeline.planners)))
        return {name: found[name] for name in features if name in found}, list(attempts)

    async def _borrow(self, rng: random.Random) -> Documents:
        """On the seeds of that problem's own unperturbed run, so a job pays for them once."""
        own = self.baseline
        if not (others := [task for task in self.donors if task.statement != own.task.statement]):
            return {}
        job = run_pipeline(self.pipeline, replace(own, task=rng.choice(others)), writes_code=False)
        return found[1] if (found := await unless_unusable(job)) else {}


def most_rewrites(pipeline: Pipeline, options: CamOptions) -> int:
    """The calls that corrupt and paraphrase one problem's features, if every reply parses."""
    stages, borrowed = len(pipeline.planners), pipeline.most_calls - pipeline.coder.most_calls
    corrupting = sum({"llm": stages, "borrow": borrowed}.get(o, 0) for o in options.operators)
    paraphrasing = _llm_attempts(options) * stages * (bool(options.paraphrases) + options.retest)
    return corrupting * (1 + options.retest) + paraphrasing


def _llm_attempts(options: CamOptions) -> int:
    return max(1, options.operators.count("llm"))


def _edited(operator: str, value: Value) -> Iterator[Value]:
    if isinstance(value, str):
        yield from EDITS[operator](value)
        return
    for place, item in enumerate(value):
        before, after = value[:place], value[place + 1 :]
        yield from ([*before, edited, *after] for edited in EDITS[operator](item))
        if operator == "drop" and len(value) > 1:
            yield before + after


def _words(value: Value) -> list[str]:
    """Case, spacing and closing punctuation change no meaning."""
    words = (word.strip(".,;") for word in as_text(value).casefold().split())
    return [word for word in words if word] if any(value) else []


async def rewrite(
    instruction: str,
    pipeline: Pipeline,
    features: Collection[str],
    documents: Documents,
    client: JsonClient,
    attempt: int = 0,
) -> Documents:
    """New values for these features, in one call to the back end of the earliest."""
    fields = [field for name, field in pipeline.fields.items() if name in features]
    asked = [prompts.MISREADING, *fields] if instruction == CORRUPT else fields
    prompt, suffix = prompts.rewrite_prompt(instruction, client.task, asked, documents), ""
    if instruction == REWORD:
        prompt = prompts.rewording_prompt({field.name: documents[field.name] for field in fields})
        suffix = prompts.REWORDED
    wanted = {n + suffix: kind for n, kind in properties_of(asked, pipeline.max_chars).items()}
    backend = pipeline.stage_of(fields[0].name).backend
    reply = await client.ask(backend, prompt, wanted, ("rewrite", attempt), vary=attempt > 0)
    return {field.name: reply[field.name + suffix] for field in fields}
