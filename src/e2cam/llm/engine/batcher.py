"""Continuous batching: requests join and leave between passes, and each pass yields a token."""

import threading
from collections import deque
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random
from typing import Any

import torch
from transformers import AttentionInterface, AutoModelForCausalLM, AutoTokenizer
from transformers.utils.logging import disable_progress_bar

from e2cam.errors import E2camError
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import Completion, Request
from e2cam.llm.engine.attention import KeyValues, PrefixCache, Prompt, Span, packed_attention
from e2cam.llm.engine.sampler import Constraint, Grammars, sample
from e2cam.llm.models import Local
from e2cam.llm.thinking import split_thinking

_PREFIX_CACHE_BYTES = 2**30
_PASS_TOKENS = 1024  # no prompt joins a pass that has this many, which bounds activations
_ATTENTION = "e2cam_packed"
_SUPPORTED_LAYERS = {"full_attention", "sliding_attention"}


@dataclass
class _Sequence:
    request: Request
    result: Future[Completion]
    prompt: Prompt
    max_tokens: int
    random: Random
    constraint: Constraint | None
    cached_tokens: int = 0
    output: list[int] = field(default_factory=list)
    logprob: float = 0.0  # of the whole output
    memory: KeyValues = field(default_factory=dict)

    def draw(self, logits: torch.Tensor) -> int:
        if self.constraint is None:
            return sample(logits, self.request.sampling, self.random)
        token = sample(self.constraint.restrict(logits), self.request.sampling, self.random)
        self.constraint.advance(token)
        return token


class Batcher:
    """Belongs to one thread. Setting `stop` makes a pass raise StoppedError at its next layer."""

    def __init__(self, options: Local, stop: threading.Event) -> None:
        self._tokenizer, self._model = load(options.model, options.device)
        self._batch_size, self._logprobs, self._stop = options.batch_size, options.logprobs, stop
        config = self._model.config.get_text_config()
        self._context: int = config.max_position_embeddings
        ends = self._model.generation_config.eos_token_id
        self._ends = {self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        self._grammars = Grammars(self._tokenizer, config.vocab_size, self._ends)
        self._prefixes = PrefixCache(_PREFIX_CACHE_BYTES)
        self._waiting: deque[_Sequence] = deque()
        self._running: list[_Sequence] = []

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def add(self, request: Request, result: Future[Completion]) -> None:
        try:
            prompt = self._encode(request)
        except CallFailedError as error:
            with suppress(InvalidStateError):
                result.set_exception(error)
            return
        max_tokens = min(request.sampling.max_tokens, self._context - len(prompt))
        constraint = None
        if request.schema is not None:
            constraint = self._grammars.constraint(request.schema, request.sampling.thinking)
        self._waiting.append(
            _Sequence(request, result, prompt, max_tokens, Random(request.seed), constraint)
        )

    @torch.inference_mode()
    def step(self) -> None:
        batch = self._schedule()
        self._running = []
        if not batch:
            return
        for (sequence, _), logits in zip(batch, self._forward(batch), strict=True):
            try:
                token = sequence.draw(logits)
            except CallFailedError as error:
                with suppress(InvalidStateError):
                    sequence.result.set_exception(error)
                continue
            sequence.output.append(token)
            if self._logprobs:
                sequence.logprob += float(logits.log_softmax(0)[token])
            if token in self._ends or len(sequence.output) >= sequence.max_tokens:
                with suppress(InvalidStateError):  # cancelled during the pass
                    sequence.result.set_result(self._reply(sequence))
            else:
                self._running.append(sequence)
        self._prefixes.trim()

    def _schedule(self) -> list[tuple[_Sequence, Span]]:
        batch = []
        for sequence in self._running:
            if not sequence.result.cancelled():
                end = len(sequence.prompt) + len(sequence.output)
                batch.append((sequence, Span(end - 1, end, sequence.memory, sequence.memory)))
        tokens = len(batch)
        while self._waiting and len(batch) < self._batch_size and tokens < _PASS_TOKENS:
            sequence = self._waiting.popleft()
            if sequence.result.cancelled():
                continue
            # The last token is always computed, since its logits are not kept.
            known, past = self._prefixes.longest(sequence.prompt)
            sequence.cached_tokens = start = min(known, len(sequence.prompt) - 1)
            self._prefixes.add(sequence.prompt, sequence.memory)
            batch.append((sequence, Span(start, len(sequence.prompt), sequence.memory, past)))
            tokens += len(sequence.prompt) - start
        return batch

    def _forward(self, batch: list[tuple[_Sequence, Span]]) -> torch.Tensor:
        """The logits after each sequence's last token, on the CPU."""
        tokens: list[int] = []
        positions: list[int] = []
        lasts = []
        for sequence, span in batch:
            tokens += sequence.output[-1:] or sequence.prompt[span.start :]
            positions += range(span.start, span.end)
            lasts.append(len(tokens) - 1)
        device = self._model.device
        try:
            logits: torch.Tensor = self._model(
                input_ids=torch.tensor([tokens], device=device),
                position_ids=torch.tensor([positions], device=device),
                logits_to_keep=torch.tensor(lasts, device=device),
                use_cache=False,
                spans=[span for _, span in batch],
                stop=self._stop,
            ).logits
        except torch.OutOfMemoryError as error:
            raise E2camError("The model ran out of memory. Lower llm.batch_size.") from error
        return logits[0].float().cpu()

    def _encode(self, request: Request) -> Prompt:
        try:
            text = self._tokenizer.apply_chat_template(
                [{"role": m.role, "content": m.content} for m in request.messages],
                add_generation_prompt=True,
                enable_thinking=request.sampling.thinking,
                tokenize=False,
            )
            prompt = tuple(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))
        except Exception as error:  # a chat template can raise anything
            raise CallFailedError("rejected", f"The model refused the prompt: {error}") from error
        if len(prompt) >= self._context:
            raise CallFailedError(
                "overflow",
                f"The prompt has {len(prompt)} tokens, and the context holds {self._context}.",
            )
        return prompt

    def _reply(self, sequence: _Sequence) -> Completion:
        ended = sequence.output[-1] in self._ends
        written = sequence.output[:-1] if ended else sequence.output
        reasoning, text = split_thinking(
            self._tokenizer.decode(
                written, skip_special_tokens=True, clean_up_tokenization_spaces=False
            ),
            maybe_unfinished=sequence.request.sampling.thinking and not ended,
        )
        return Completion(
            text=text,
            finish_reason="stop" if ended else "length",
            prompt_tokens=len(sequence.prompt),
            completion_tokens=len(sequence.output),  # with the end token, as vLLM counts
            cached_tokens=sequence.cached_tokens,
            reasoning=reasoning,
            logprob=sequence.logprob / len(sequence.output) if self._logprobs else None,
        )


def load(name: str, device_name: str) -> tuple[Any, Any]:
    """The tokenizer and the model, whose forward pass takes `spans` and `stop`."""
    device = _choose_device(device_name)
    disable_progress_bar()  # it would break into ours
    AttentionInterface.register(_ATTENTION, packed_attention)
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model: Any = AutoModelForCausalLM.from_pretrained(
            name,
            dtype=torch.float32 if device.type == "cpu" else "auto",
            attn_implementation=_ATTENTION,
            trust_remote_code=False,
        )
        model.to(device).eval()
    except Exception as error:  # the hub, the file readers and torch share no base class
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise E2camError(
            f"Cannot load the model {name}: {cause}. Set llm.model to a folder, or to a chat "
            "model on Hugging Face that this machine can download and hold."
        ) from error
    if not tokenizer.chat_template:
        raise E2camError(f"{name} has no chat template. Set llm.model to an instruct model.")
    layers = set(getattr(model.config.get_text_config(), "layer_types", None) or ())
    # Recurrent layers, or attention of the model's own, would let packed sequences mix.
    if not model.is_backend_compatible() or layers - _SUPPORTED_LAYERS:
        raise E2camError(f"llm=local cannot run the architecture of {name}. Use llm=vllm.")
    return tokenizer, model


def _choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise E2camError(f"llm.device={name} is not available. Use auto or cpu.") from error
