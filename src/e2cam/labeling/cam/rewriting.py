"""Has an LLM corrupt, paraphrase or mend features, or guess which of them matter."""

from collections.abc import Collection

from e2cam.labeling.cam.json_client import JsonClient, properties_of
from e2cam.labeling.cam.pipeline import Documents, Pipeline
from e2cam.labeling.cam.prompts import (
    CORRUPT,
    MISREADING,
    REWORD,
    REWORDED,
    nomination_prompt,
    rewording_prompt,
    rewrite_prompt,
)

_NOMINEES = 3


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


async def nominate(pipeline: Pipeline, documents: Documents, client: JsonClient) -> list[str]:
    """The features that the coder's model, asked outright, thinks matter most."""
    count = min(_NOMINEES, len(pipeline.features))
    notes = {name: documents[name] for name in pipeline.features}
    name = {"type": "string", "enum": pipeline.features}
    wanted = {"notes": {"type": "array", "items": name, "minItems": count, "maxItems": count}}
    prompt = nomination_prompt(client.task, notes, count)
    reply = await client.ask(pipeline.coder.backend, prompt, wanted, "nominate")
    return list(dict.fromkeys(reply["notes"]))[:count]
