"""Continuous batching: requests join and leave between passes, and each pass yields a token."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import accumulate
from random import Random
from typing import Any

import torch
from transformers import AttentionInterface, AutoModelForCausalLM, AutoTokenizer
from transformers.utils.logging import disable_progress_bar

from e2cam.errors import E2camError
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import Completion, Request
from e2cam.llm.engine.attention import PrefixCache, Prompt, Span, packed_attention
from e2cam.llm.engine.sampler import Constraint, first_line, sample, vocabulary_of
from e2cam.llm.local import Local
from e2cam.llm.thinking import CLOSE, split_thinking

_PREFIX_CACHE_BYTES = 2**30
_PASS_TOKENS = 1024  # nothing joins a pass that has this many, which bounds activations
_ATTENTION = "e2cam_packed"
_SUPPORTED_LAYERS = {"full_attention", "sliding_attention"}


class Batcher:
    """Each reply is a plain loop over its tokens, and all that wait for one share a pass."""

    def __init__(self, options: Local) -> None:
        self._tokenizer, self._model = load(options.model, options.device)
        config = self._model.config.get_text_config()
        self._context: int = config.max_position_embeddings
        ends = self._model.generation_config.eos_token_id
        self._ends = {self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        # Slow to build, so a job with no schema never does.
        self._vocabulary = cache(
            lambda: vocabulary_of(self._tokenizer, config.vocab_size, self._ends)
        )
        self._prefixes, self._logprobs = PrefixCache(_PREFIX_CACHE_BYTES), options.logprobs
        self._rows, self._passing = asyncio.Semaphore(options.batch_size), asyncio.Lock()
        self._waiting: list[Span] = []
        self._thread, self._stop = ThreadPoolExecutor(1, "e2cam-local"), threading.Event()

    async def close(self) -> None:
        self._stop.set()  # which ends a pass at its next layer
        await asyncio.to_thread(self._thread.shutdown)

    async def reply(self, request: Request) -> Completion:
        prompt, sampling, random = self._encode(request), request.sampling, Random(request.seed)
        thought_end = self._tokenizer.get_added_vocab().get(CLOSE) if sampling.thinking else None
        grammar = request.schema and Constraint(request.schema, self._vocabulary(), thought_end)
        output, logprob = list[int](), 0.0
        async with self._rows:
            span = self._prefixes.uncached(prompt)
            cached = span.start
            for _ in range(min(sampling.max_tokens, self._context - len(prompt))):
                logits = await self._logits_after(span)
                token = sample(grammar.restrict(logits) if grammar else logits, sampling, random)
                output.append(token)
                if grammar:
                    grammar.advance(token)
                if self._logprobs:
                    logprob += float(logits.log_softmax(0)[token])
                if ended := token in self._ends:
                    break
                span = Span((token,), span.end, span.memory, span.memory)
        written = self._tokenizer.decode(
            output[:-1] if ended else output,
            skip_special_tokens=True,
            clean_up_tokenization_spaces=False,
        )
        reasoning, text = split_thinking(written, maybe_unfinished=sampling.thinking and not ended)
        return Completion(
            text=text,
            finish_reason="stop" if ended else "length",
            prompt_tokens=len(prompt),
            completion_tokens=len(output),  # with the end token, as vLLM counts
            cached_tokens=cached,
            reasoning=reasoning,
            logprob=logprob / len(output) if self._logprobs else None,
        )

    async def _logits_after(self, span: Span) -> torch.Tensor:
        """Whoever holds the lock runs a pass for all. The others then find their logits ready.

        Spans leave only once computed, and in order, since one may borrow an earlier one's prefix.
        """
        self._waiting.append(span)
        async with self._passing:
            while span.logits is None:
                ahead = accumulate((len(one.tokens) for one in self._waiting), initial=0)
                batch = self._waiting[: sum(tokens < _PASS_TOKENS for tokens in ahead)]
                rows = await asyncio.wrap_future(self._thread.submit(self._forward, batch))
                for logits in rows:
                    self._waiting.pop(0).logits = logits
                self._prefixes.trim()
        return span.logits

    @torch.inference_mode()
    def _forward(self, spans: list[Span]) -> torch.Tensor:
        """The logits after each span's last token, on the CPU."""
        tokens = [token for span in spans for token in span.tokens]
        positions = [position for span in spans for position in range(span.start, span.end)]
        lasts = [end - 1 for end in accumulate(len(span.tokens) for span in spans)]
        device = self._model.device
        try:
            logits: torch.Tensor = self._model(
                input_ids=torch.tensor([tokens], device=device),
                position_ids=torch.tensor([positions], device=device),
                logits_to_keep=torch.tensor(lasts, device=device),
                use_cache=False,
                spans=spans,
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
        raise E2camError(
            f"Cannot load the model {name}: {first_line(error)}. Set llm.model to a folder, or to "
            "a chat model on Hugging Face that this machine can download and hold."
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
