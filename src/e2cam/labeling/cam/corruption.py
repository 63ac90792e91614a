"""Other versions of a problem's features: wrong ones, reworded ones, and mended ones."""

import asyncio
import random
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from e2cam.hashing import derive_seed
from e2cam.labeling.cam.analysis import Corruption, Verdict
from e2cam.labeling.cam.edits import EDITS, SAME_SIGNATURE
from e2cam.labeling.cam.execution import JsonClient, properties_of, run_pipeline, unless_unusable
from e2cam.labeling.cam.meaning import compare
from e2cam.labeling.cam.pipeline import Documents, Pipeline, Stage, Value
from e2cam.labeling.cam.prompts import (
    CORRUPT,
    MISREADING,
    REWORD,
    REWORDED,
    as_text,
    rewording_prompt,
    rewrite_prompt,
)
from e2cam.labeling.cam.settings import CamOptions
from e2cam.runtime.concurrency import all_or_none
from e2cam.tasks.task import Task


@dataclass(frozen=True)
class Corrupter:
    pipeline: Pipeline
    options: CamOptions
    baseline: JsonClient  # of the unperturbed run
    documents: Documents
    donors: Sequence[Task]

    async def corrupt(
        self, features: Collection[str], client: JsonClient, used: Documents | None = None
    ) -> list[Corruption]:
        """Each operator tries the features that those before it left. `used` are not made again."""
        return await self._attempts(CORRUPT, self.options.operators, features, client, used or {})

    async def paraphrase(
        self, instruction: str, features: Collection[str], client: JsonClient
    ) -> Documents:
        """Less those that came back unchanged, or with another meaning, at each attempt."""
        operators = [SAME_SIGNATURE] if instruction == REWORD else []
        operators += ["llm"] * _llm_attempts(self.options)
        attempts = await self._attempts(instruction, operators, features, client, {})
        return accepted(attempts, features, instruction)

    async def _attempts(
        self,
        instruction: str,
        operators: Sequence[str],
        features: Collection[str],
        client: JsonClient,
        used: Documents,
    ) -> list[Corruption]:
        async def propose(turn: int, names: list[str]) -> dict[str, Value | None]:
            operator = operators[turn]
            rng = random.Random(derive_seed(client.stream, client.task.id, turn))
            if operator == "llm":
                attempt = operators[:turn].count("llm")
                job = rewrite(instruction, self.pipeline, names, self.documents, client, attempt)
                return {**dict.fromkeys(names), **(await unless_unusable(job) or {})}
            if operator == "borrow":
                return {n: value for n, value in (await self._borrow(rng)).items() if n in names}
            edits = {
                n: [v for v in _edited(operator, self.documents[n]) if v != used.get(n)]
                for n in names
            }
            return {name: rng.choice(values) for name, values in edits.items() if values}

        async def judge(name: str, value: Value | None, operator: str) -> Verdict:
            original = self.documents[name]
            if value is None or _words(value) in ([], _words(original), _words(used.get(name, ""))):
                return "unchanged"
            if operator == SAME_SIGNATURE or not self.options.nli:
                return "unchecked"
            return await asyncio.to_thread(compare, as_text(original), as_text(value), self.options)

        async def of_stage(stage: Stage) -> list[Corruption]:
            made: list[Corruption] = []
            for turn, operator in enumerate(operators):
                done = accepted(made, features, instruction)
                if names := [n for n in stage.names if n in features and n not in done]:
                    for n, v in (await propose(turn, names)).items():
                        verdict = await judge(n, v, operator)
                        made.append(
                            Corruption(feature=n, operator=operator, value=v, verdict=verdict)
                        )
            return made

        stages = await all_or_none(map(of_stage, self.pipeline.planners))
        return [attempt for made in stages for attempt in made]

    async def _borrow(self, rng: random.Random) -> Documents:
        """On the seeds of that problem's own unperturbed run, so a job pays for them once."""
        own = self.baseline
        if not (others := [task for task in self.donors if task.statement != own.task.statement]):
            return {}
        job = run_pipeline(self.pipeline, replace(own, task=rng.choice(others)), writes_code=False)
        return found[1] if (found := await unless_unusable(job)) else {}


def accepted(
    attempts: Iterable[Corruption], features: Iterable[str], instruction: str = CORRUPT
) -> Documents:
    """A corruption must change the meaning, and a paraphrase must not."""
    found = {
        a.feature: a.value
        for a in attempts
        if (a.accepted if instruction == CORRUPT else a.verdict in ("reworded", "unchecked"))
    }
    return {name: value for name in features if (value := found.get(name))}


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
    asked = [MISREADING, *fields] if instruction == CORRUPT else fields
    prompt, suffix = rewrite_prompt(instruction, client.task, asked, documents), ""
    if instruction == REWORD:
        prompt, suffix = rewording_prompt({f.name: documents[f.name] for f in fields}), REWORDED
    reply = await client.ask(
        pipeline.stage_of(fields[0].name).backend,
        prompt,
        {name + suffix: kind for name, kind in properties_of(asked, pipeline.max_chars).items()},
        ("rewrite", attempt),
        vary=attempt > 0,
    )
    return {field.name: reply[field.name + suffix] for field in fields}
