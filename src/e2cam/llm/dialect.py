"""Which parameters go into a request's body, since servers differ in what they take."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING

from e2cam.errors import E2camError, suggest
from e2cam.hashing import digest
from e2cam.llm.calls import Request, VerbatimRequest

if TYPE_CHECKING:
    from e2cam.llm.server import Served

EXTENSIONS = ("top_k", "min_p", "chat_template_kwargs")
_OPTIONAL = ("seed", "temperature", "top_p", "max_tokens", *EXTENSIONS)
# Words for a parameter that is not taken. A value out of range is the user's to correct.
_REFUSAL = re.compile(
    r"unsupported|(not|n't) support|unrecogni[sz]ed|unknown|unexpected|deprecated|cannot both"
    r"|not (permitted|allowed|enabled|available)|only \S+ is allowed|invalid (reasoning|think)"
)


class Dialect:
    """It learns what each model's server refuses or wants, for the length of a job."""

    def __init__(self, options: "Served", extensions: bool = True) -> None:
        omit, self._logprobs = options.omit, options.logprobs
        self._omit = {*omit, *(() if extensions else EXTENSIONS)}
        self._extra = dict(options.extra_body or {})
        self._refused: defaultdict[str, set[str]] = defaultdict(set)  # by model
        self._told_not_to_think: set[str] = set()
        for name in omit:
            if name not in _OPTIONAL:
                raise E2camError(f"llm.omit cannot hold {name!r}. {suggest(name, _OPTIONAL)}")
        if own := self._extra.keys() & {"model", "messages", "seed", "stream", "n"}:
            raise E2camError(f"llm.extra_body cannot set {min(own)}, which e2cam decides.")
        try:
            extra = json.dumps(self._extra, sort_keys=True, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise E2camError(f"llm.extra_body must be plain JSON data: {error}.") from None
        # These change the replies, so they join the model's name in the calls' keys.
        self.suffix = "" if extensions else "#no-extensions"
        self.suffix += f"#no-{'+'.join(sorted(set(omit)))}" if omit else ""
        self.suffix += f"#body-{digest(extra)[:8]}" if self._extra else ""

    def body(self, model: str, request: Request) -> dict[str, object]:
        """Every setting is sent, since Qwen3 fills omitted ones with its thinking-mode defaults."""
        sampling, left_out = request.sampling, self._omit | self._refused[model]
        if isinstance(request, VerbatimRequest):
            own: dict[str, object] = json.loads(request.messages[-1].content)
            return own if "seed" in left_out else {"seed": request.seed} | own
        body: dict[str, object] = {
            "model": model,
            "messages": [{"role": m.role, "content": m.content} for m in request.messages],
            "seed": request.seed,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "max_tokens": sampling.max_tokens,
            "top_k": sampling.top_k,
            "min_p": sampling.min_p,
            "chat_template_kwargs": {"enable_thinking": sampling.thinking},
        }
        if request.schema is not None:
            described = {"name": "reply", "strict": True, "schema": json.loads(request.schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
        if self._logprobs:
            body["logprobs"] = True
        if model in self._told_not_to_think and not sampling.thinking:
            body["reasoning_effort"] = "none"
        if "max_tokens" in self._refused[model]:
            body["max_completion_tokens"] = sampling.max_tokens
        return {name: body[name] for name in body if name not in left_out} | self._extra

    def adaptations(self, model: str) -> tuple[str, ...]:
        changes = {f"no {name}" for name in self._refused[model] | (self._omit & {"seed"})}
        if "max_tokens" in self._refused[model]:
            changes ^= {"no max_tokens", "max_completion_tokens for max_tokens"}
        if model in self._told_not_to_think and "no reasoning_effort" not in changes:
            changes.add("reasoning_effort=none")
        return tuple(sorted(changes))

    def adapt(self, model: str, sent: Mapping[str, object], refusal: str) -> bool:
        """Learn from the server's message, and say whether the call is worth sending again."""
        name = named_parameter(refusal, sent)
        can_go = name in (*_OPTIONAL, "logprobs", "reasoning_effort") and name not in self._extra
        if name and can_go and _REFUSAL.search(refusal.lower()):
            self._refused[model].add(name)
            return True
        return False

    def stop_thinking(self, model: str, sent: Mapping[str, object]) -> bool:
        """For Ollama, which ignores the usual switch. Says whether the next call will differ."""
        self._told_not_to_think.add(model)
        return "reasoning_effort" not in {*sent, *self._refused[model]}


def named_parameter(message: str, sent: Mapping[str, object]) -> str | None:
    """The first that the message names, of those that all of a job's calls share."""
    if "reasoning_effort" in sent:  # Ollama has other names for it
        message = re.sub(r"(reasoning|think) value", "reasoning_effort", message)
    shared = sent.keys() - {"model", "messages", "response_format"}
    names = [word for word in re.findall(r"\w+", message.lower()) if word in shared]
    if {"temperature", "top_p"} <= {*names}:  # Claude takes either, and temperature matters more
        return "top_p"
    return names[0] if names else None
