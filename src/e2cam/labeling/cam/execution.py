"""A pipeline on the executor: its stages are a team, whose agents answer in JSON by a schema."""

import json
import re
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, TypeVar

from e2cam.graph.team import Agent, Team
from e2cam.hashing import derive_seed
from e2cam.labeling.cam.pipeline import PROBLEM, Documents, Field, Pipeline, Stage, Value
from e2cam.labeling.cam.prompts import as_text, review_prompt, stage_prompt
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import ChatMessage, Completion, Request
from e2cam.runtime.run import Run, RunSpec, Turn
from e2cam.runtime.runner import Executor, Runner
from e2cam.runtime.running_code import at_cost_of, complete_running_code, run_examples
from e2cam.tasks.task import Task

ATTEMPTS = 3
VARIED_TEMPERATURE = 0.7  # at 0, asking again would give the same reply
_SHORT_LIST = 3
_LASTING = ("unparsable", "cut_off", "overflow")  # asking again would end the same way
_T = TypeVar("_T")
Properties = dict[str, dict[str, Any]]
_FEEDBACK = Field("feedback", "")
_NONE: Documents = {}


@dataclass(frozen=True)
class JsonClient:
    """Asks about one task on one stream of seeds. Its copies share the tally."""

    runner: Runner
    task: Task
    stream: tuple[str | int, ...]
    allowance: int | None = None  # of distinct calls; stored ones count, so a resumed job is alike
    # By back end and request: whether the reply was cut off, and whether it was unparsable.
    tally: dict[tuple[str, Request], tuple[bool, bool]] = field(default_factory=dict)
    _replies: list[Completion] = field(default_factory=list, init=False)

    async def ask(
        self,
        backend: str,
        prompt: tuple[ChatMessage, ...],
        properties: Properties,
        step: object,
        vary: bool = False,
    ) -> dict[str, Any]:
        """A reply that does not fit the schema is asked for again, and at last reported."""
        runner = self.runner.on(backend)
        shape = {"type": "object", "properties": properties, "required": list(properties)}
        schema = json.dumps(shape | {"additionalProperties": False})
        for attempt in range(ATTEMPTS):
            sampling = runner.sampling
            if (attempt or vary) and sampling.temperature < VARIED_TEMPERATURE:
                sampling = replace(sampling, temperature=VARIED_TEMPERATURE)
            seed = derive_seed(self.stream, self.task.id, step, attempt)
            request = Request(prompt, sampling, seed, schema, affinity=self.task.id)
            if (call := (backend, request)) not in self.tally and len(self.tally) == self.allowance:
                why = "Asking again for unparsable replies used up this problem's"
                raise CallFailedError("over_budget", f"{why} {self.allowance} calls.")
            self.tally.setdefault(call, (False, False))
            try:
                reply = await runner.llm.complete(request)
            except CallFailedError as error:
                self.tally[call] = error.kind == "cut_off", False
                raise
            self._replies.append(reply)
            values = _parse(reply.text, properties)
            self.tally[call] = reply.cut_off, values is None
            if values is not None:
                return values
        cause = "was cut off" if reply.cut_off else "did not fit its schema"
        raise CallFailedError(
            "unparsable", f"In {ATTEMPTS} attempts, the JSON for {', '.join(properties)} {cause}."
        )

    def as_reply(self, text: str) -> Completion:
        """This text, at the cost of all that this copy of the client has asked."""
        reply = Completion(text, "stop", 0, 0, is_free=not self._replies)
        if any(each.cut_off for each in self._replies):
            reply = replace(reply, finish_reason="length")
        return at_cost_of(reply, self._replies)


async def unless_unusable(job: Awaitable[_T]) -> _T | None:
    """None where no usable reply can be had. Other failures pass on, and a rerun retries them."""
    try:
        return await job
    except CallFailedError as error:
        if error.kind in _LASTING:
            return None
        raise


def properties_of(fields: Sequence[Field], max_chars: int | None) -> Properties:
    def schema(field: Field) -> dict[str, Any]:
        is_capped = max_chars is not None and field.type != "code"
        text = {"type": "string"} | ({"maxLength": max_chars} if is_capped else {})
        if field.pattern:  # xgrammar, which vLLM uses, cannot hold a length beside a pattern
            text = {"type": "string", "pattern": field.pattern}
        if field.type != "list":
            return text
        return {"type": "array", "items": text} | ({"maxItems": _SHORT_LIST} if is_capped else {})

    return {field.name: schema(field) for field in fields}


def _parse(text: str, properties: Properties) -> dict[str, Any] | None:
    try:
        # Some servers ignore the schema, and put words or a fence around the object.
        data, _ = json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))
    except (ValueError, RecursionError):
        return None
    if all(_fits(data.get(name), schema) for name, schema in properties.items()):
        return {name: data[name] for name in properties}
    return None


def _fits(value: object, schema: Mapping[str, Any]) -> bool:
    if schema["type"] == "array":
        return isinstance(value, list) and all(_fits(item, schema["items"]) for item in value)
    if schema["type"] == "boolean":
        return isinstance(value, bool)
    # Half of a surrogate pair is valid JSON, but could not be sent on to the next stage.
    is_text = isinstance(value, str) and not re.search("[\ud800-\udfff]", value)
    return is_text and value in schema.get("enum", [value])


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
        values = pinned if is_known else await _write(pipeline, stage, inputs, own)
        written = {name: (replaced if name in replaced else values)[name] for name in stage.names}
        documents.update(written)
        if stage is pipeline.coder:
            return own.as_reply(_fenced(written[stage.names[0]]))
        return own.as_reply(json.dumps(written, ensure_ascii=False))

    team = _team_of(pipeline.stages if writes_code else pipeline.planners)
    run = await Executor(RunSpec(team, client.task, client.stream), speak).take_all()
    return run, {n: documents[n] for s in pipeline.stages for n in s.names if n in documents}


@lru_cache(maxsize=256)
def _team_of(stages: tuple[Stage, ...]) -> Team:
    """Each stage speaks after those whose fields it reads."""
    edges = [(a.id, b.id) for a in stages for b in stages if set(a.names) & set(b.reads)]
    return Team([Agent(s.id, s.role, s.prompt) for s in stages], edges, output=stages[-1].id)


async def _write(
    pipeline: Pipeline, stage: Stage, inputs: Documents, client: JsonClient
) -> Documents:
    feedback: dict[str, Value] = {}
    for index in range(stage.reviews + 1):
        prompt = stage_prompt(stage, {**inputs, **feedback}, stage is pipeline.coder)
        draft, report = await _draft(pipeline, stage, prompt, inputs, client, index)
        if stage.review is None or index == stage.reviews:
            break
        prompt = review_prompt(stage.review, inputs, draft, report)
        wanted = properties_of([_FEEDBACK], pipeline.max_chars) | {"approved": {"type": "boolean"}}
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
