"""Runs a pipeline on a problem, with some of its features replaced."""

import json
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from e2cam.labeling.cam.json_client import JsonClient, properties_of
from e2cam.labeling.cam.pipeline import PROBLEM, Documents, Field, Pipeline, Stage, Value
from e2cam.labeling.cam.prompts import as_text, review_prompt, stage_prompt
from e2cam.llm.calls import Message, Reply, Request
from e2cam.runtime.concurrency import run_graph
from e2cam.runtime.running_code import complete_running_code, run_examples
from e2cam.tasks.task import Outcome

_FEEDBACK = Field("feedback", "")


async def run_pipeline(
    pipeline: Pipeline,
    client: JsonClient,
    replaced: Documents | None = None,
    pinned: Documents | None = None,
) -> tuple[Outcome, Documents]:
    """The graded run, and every field's final value. The outcome has all that `client` has spent.

    A stage before the coder keeps its `pinned` values, at no call, where what it reads is as it
    was then.
    """
    documents = await _run_stages(pipeline, pipeline.stages, client, replaced or {}, pinned or {})
    grade = await client.runner.grader.grade(
        client.task, _fenced(documents[pipeline.coder.names[0]])
    )
    return replace(grade, tokens=client.tokens, cut_off=client.cut_off), documents


async def write_documents(pipeline: Pipeline, client: JsonClient) -> Documents:
    """All but the code."""
    return await _run_stages(pipeline, pipeline.planners, client, {}, {})


async def _run_stages(
    pipeline: Pipeline,
    stages: Sequence[Stage],
    client: JsonClient,
    replaced: Documents,
    pinned: Documents,
) -> Documents:
    emitter = {name: stage.id for stage in stages for name in stage.names}
    by_id = {stage.id: stage for stage in stages}

    async def run(stage_id: str, turns: Mapping[str, Awaitable[Documents]]) -> Documents:
        stage = by_id[stage_id]
        if all(name in replaced for name in stage.names):
            return {name: replaced[name] for name in stage.names}
        inputs = {
            name: client.task.statement if name == PROBLEM else (await turns[emitter[name]])[name]
            for name in stage.reads
        }
        is_as_before = all(pinned.get(n) == value for n, value in inputs.items() if n != PROBLEM)
        is_pinned = pinned and is_as_before and stage is not pipeline.coder
        values = pinned if is_pinned else await _write(pipeline, stage, inputs, client)
        return {name: replaced.get(name, values[name]) for name in stage.names}

    emitted = await run_graph(by_id, run)
    return {name: value for values in emitted.values() for name, value in values.items()}


async def _write(
    pipeline: Pipeline, stage: Stage, inputs: Documents, client: JsonClient
) -> Documents:
    max_chars = pipeline.max_chars
    feedback: dict[str, Value] = {}
    rounds = stage.review.rounds if stage.review else 0
    for index in range(rounds + 1):
        prompt = stage_prompt(stage, {**inputs, **feedback}, stage is pipeline.coder)
        draft, report = await _draft(pipeline, stage, prompt, inputs, client, index)
        if stage.review is None or index == rounds:
            break
        prompt = review_prompt(stage.review, inputs, draft, report)
        wanted = {**properties_of([_FEEDBACK], max_chars), "approved": {"type": "boolean"}}
        verdict = await client.ask(stage.backend, prompt, wanted, (stage.id, "review", index))
        if verdict["approved"]:
            break
        feedback = {f"Your earlier {name}": value for name, value in draft.items()}
        feedback[f"Feedback from the {stage.review.role}"] = verdict["feedback"]
    return draft


async def _draft(
    pipeline: Pipeline,
    stage: Stage,
    prompt: tuple[Message, ...],
    inputs: Documents,
    client: JsonClient,
    index: int,
) -> tuple[Documents, str]:
    """With the report on its code, if the stage runs that."""
    wanted, step = properties_of(stage.fields, pipeline.max_chars), (stage.id, index)
    if not stage.runs_code:
        return await client.ask(stage.backend, prompt, wanted, step), ""

    async def complete(request: Request) -> Reply:
        """The client sets the seed and the schema, and counts the tokens."""
        values = await client.ask(stage.backend, request.messages, wanted, step)
        return Reply(json.dumps(values, ensure_ascii=False), "stop", 0, 0)

    reply, report = await complete_running_code(
        Request(prompt, client.runner.sampling, 0),
        complete,
        partial(run_examples, client.task, client.runner.grader),
        stage.runs_code,
        heard=[_fenced(inputs[name]) for name in pipeline.programs_read_by(stage)],
        code_in=lambda text: _fenced(json.loads(text)[stage.code]) if stage.code else "",
    )
    return json.loads(reply.text), report.text


def _fenced(code: Value) -> str:
    program = as_text(code)
    return program if "```" in program else f"```python\n{program}\n```"
