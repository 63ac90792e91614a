"""A pipeline on the executor: its stages are a team, whose agents answer in JSON."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from e2cam.labeling.cam.json_client import JsonClient, properties_of
from e2cam.labeling.cam.pipeline import PROBLEM, Documents, Field, Pipeline, Stage, Value
from e2cam.labeling.cam.prompts import as_text, review_prompt, stage_prompt
from e2cam.llm.calls import ChatMessage, Completion, Request
from e2cam.runtime.executor import Executor
from e2cam.runtime.run import Run, RunSpec, Turn
from e2cam.runtime.running_code import complete_running_code, run_examples

_FEEDBACK = Field("feedback", "")
_NONE: Documents = {}


async def run_pipeline(
    pipeline: Pipeline,
    client: JsonClient,
    replaced: Documents = _NONE,
    pinned: Documents = _NONE,
    writes_code: bool = True,
) -> tuple[Run, Documents]:
    """With every field's final value. A stage's call includes its reviews and its retries.

    A stage before the coder keeps its `pinned` values, at no call, where what it reads is as it
    was then.
    """
    stages, documents = {stage.id: stage for stage in pipeline.stages}, dict[str, Value]()

    async def speak(spec: RunSpec, turn: Turn, heard: Mapping[Turn, str]) -> Completion:
        stage, own = stages[turn[0]], replace(client)
        inputs = {n: spec.task.statement if n == PROBLEM else documents[n] for n in stage.reads}
        is_as_before = all(pinned.get(n) == value for n, value in inputs.items() if n != PROBLEM)
        is_pinned = pinned and is_as_before and stage is not pipeline.coder
        is_known = is_pinned or all(name in replaced for name in stage.names)
        values = {
            **(pinned if is_known else await _write(pipeline, stage, inputs, own)),
            **replaced,
        }
        documents.update(written := {name: values[name] for name in stage.names})
        if stage is pipeline.coder:
            return own.as_reply(_fenced(written[stage.names[0]]))
        return own.as_reply(json.dumps(written, ensure_ascii=False))

    team = pipeline.team if writes_code else pipeline.planning_team
    run = await Executor(RunSpec(team, client.task, client.stream), speak).take_all()
    return run, {n: documents[n] for s in pipeline.stages for n in s.names if n in documents}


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
    prompt: tuple[ChatMessage, ...],
    inputs: Documents,
    client: JsonClient,
    index: int,
) -> tuple[Documents, str]:
    """With the report on its code, if the stage runs that."""
    wanted, step = properties_of(stage.fields, pipeline.max_chars), (stage.id, index)
    if not stage.runs_code:
        return await client.ask(stage.backend, prompt, wanted, step), ""

    async def complete(request: Request) -> Completion:
        """The client sets the seed and the schema, and counts the tokens."""
        values = await client.ask(stage.backend, request.messages, wanted, step)
        return Completion(json.dumps(values, ensure_ascii=False), "stop", 0, 0)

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
