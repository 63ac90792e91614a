"""Has an LLM corrupt, paraphrase or mend features, or guess which of them matter."""

from collections.abc import Collection

from e2cam.labeling.cam.asking import ATTEMPTS, Asker, properties_of
from e2cam.labeling.cam.pipeline import Documents, Pipeline, Stage, Value
from e2cam.labeling.cam.prompts import (
    CORRUPT,
    MISREADING,
    as_text,
    nomination_prompt,
    rewrite_prompt,
)
from e2cam.labeling.cam.undecided import unless_unusable
from e2cam.runtime.concurrency import all_or_none

_NOMINEES = 3


async def rewrite(
    instruction: str,
    pipeline: Pipeline,
    features: Collection[str],
    documents: Documents,
    asker: Asker,
    attempt: int = 0,
) -> Documents:
    """New values for these features, in one call to the back end of the earliest."""
    fields = [field for name, field in pipeline.fields.items() if name in features]
    asked = [MISREADING, *fields] if instruction == CORRUPT else fields
    reply = await asker.ask(
        pipeline.stage_of(fields[0].name).backend,
        rewrite_prompt(instruction, asker.task, asked, documents),
        properties_of(asked, pipeline.max_chars),
        ("rewrite", attempt),
        vary=attempt > 0,
    )
    return {field.name: reply[field.name] for field in fields}


async def changed_versions(
    instruction: str, pipeline: Pipeline, documents: Documents, asker: Asker
) -> Documents:
    """A rewrite of each feature, less those that came back empty or unchanged at each attempt."""

    async def of_stage(stage: Stage) -> Documents:
        found: dict[str, Value] = {}
        for attempt in range(ATTEMPTS):
            if missing := [name for name in stage.names if name not in found]:
                job = rewrite(instruction, pipeline, missing, documents, asker, attempt)
                for name, value in (await unless_unusable(job) or {}).items():
                    if _words(value) and _words(value) != _words(documents[name]):
                        found[name] = value
        return {name: found[name] for name in stage.names if name in found}

    stages = await all_or_none(map(of_stage, pipeline.planners))
    return {name: value for found in stages for name, value in found.items()}


async def nominate(pipeline: Pipeline, documents: Documents, asker: Asker) -> list[str]:
    """The features that the coder's model, asked outright, thinks matter most."""
    count = min(_NOMINEES, len(pipeline.features))
    notes = {name: documents[name] for name in pipeline.features}
    name = {"type": "string", "enum": pipeline.features}
    wanted = {"notes": {"type": "array", "items": name, "minItems": count, "maxItems": count}}
    prompt = nomination_prompt(asker.task, notes, count)
    reply = await asker.ask(pipeline.coder.backend, prompt, wanted, "nominate")
    return list(dict.fromkeys(reply["notes"]))[:count]


def _words(value: Value) -> list[str]:
    """Case, spacing and closing punctuation change no meaning."""
    words = (word.strip(".,;") for word in as_text(value).casefold().split())
    return [word for word in words if word] if any(value) else []
