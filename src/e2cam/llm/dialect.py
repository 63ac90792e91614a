"""Which parameters go into a request's body, since servers differ in what they take."""

import json
from collections.abc import Mapping, Sequence

from e2cam.errors import E2camError, suggest
from e2cam.hashing import digest
from e2cam.llm.calls import Request

EXTENSIONS = ("top_k", "min_p", "chat_template_kwargs")
_OPTIONAL = ("seed", "temperature", "top_p", "max_tokens", *EXTENSIONS)


class Dialect:
    def __init__(
        self,
        *,
        extensions: bool = True,
        omit: Sequence[str] = (),
        extra_body: Mapping[str, object] | None = None,
        logprobs: bool = False,
    ) -> None:
        self._omit = {*omit, *(() if extensions else EXTENSIONS)}
        self._extra, self._logprobs = dict(extra_body or {}), logprobs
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
        self.suffix += f"#body-{digest(extra)[:8]}" if extra_body else ""

    def body(self, model: str, request: Request) -> dict[str, object]:
        """Every setting is sent, since Qwen3 fills omitted ones with its thinking-mode defaults."""
        sampling = request.sampling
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
        return {name: body[name] for name in body if name not in self._omit} | self._extra
