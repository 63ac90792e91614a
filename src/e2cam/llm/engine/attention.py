"""Attention for many sequences laid end to end in one row, so that nothing is padded.

The model's other layers treat each token alone, and run once over the whole row. Attention runs
for each sequence against that sequence's own keys and values.
"""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from e2cam.errors import E2camError

# Keys and values by layer, each of shape (1, heads, capacity, head size).
KeyValues = dict[int, tuple[Tensor, Tensor]]
_SPARE_TOKENS = 32
Prompt = tuple[int, ...]


@dataclass
class Span:
    """The tokens of one sequence that a pass computes."""

    tokens: tuple[int, ...]
    start: int  # the position of the first
    memory: KeyValues  # the sequence's own, which the pass extends
    past: KeyValues  # holds the positions before `start`: `memory`, or an earlier sequence's
    logits: Tensor | None = None  # after the last token, once it is computed

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)


def packed_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    spans: list[Span],
    stop: threading.Event,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """Follows transformers' AttentionInterface. Tensors are (1, heads, tokens, head size)."""
    if stop.is_set():
        raise E2camError("The local model was closed.")
    if options.get("softcap") is not None or options.get("s_aux") is not None:
        raise E2camError("llm=local cannot run this model's kind of attention. Use llm=vllm.")
    sizes = [len(span.tokens) for span in spans]
    pieces = (tensor.split(sizes, dim=2) for tensor in (query, key, value))
    outputs = []
    # In order, since a sequence may borrow a prefix that an earlier one has only just computed.
    for span, queries, new_keys, new_values in zip(spans, *pieces, strict=True):
        keys, values = _extend(span, module.layer_idx, new_keys, new_values)
        mask = _mask(span, sliding_window, query.device)
        outputs.append(
            scaled_dot_product_attention(
                queries,
                keys,
                values,
                attn_mask=mask,
                is_causal=mask is None and span.start == 0,
                scale=scaling,
                enable_gqa=True,
            )
        )
    return torch.cat(outputs, dim=2).transpose(1, 2).contiguous(), None


def _extend(span: Span, layer: int, new_keys: Tensor, new_values: Tensor) -> tuple[Tensor, Tensor]:
    """Append to the sequence's memory, and return all of it. Written positions never change."""
    if layer not in span.memory or span.memory[layer][0].size(2) < span.end:
        capacity = span.end + max(_SPARE_TOKENS, span.end // 8)
        keys = new_keys.new_empty(1, new_keys.size(1), capacity, new_keys.size(3))
        values = new_values.new_empty(1, new_values.size(1), capacity, new_values.size(3))
        if span.start:
            for fresh, old in zip((keys, values), span.past[layer], strict=True):
                fresh[:, :, : span.start] = old[:, :, : span.start]
        span.memory[layer] = keys, values
    keys, values = span.memory[layer]
    keys.narrow(2, span.start, len(span.tokens)).copy_(new_keys)
    values.narrow(2, span.start, len(span.tokens)).copy_(new_values)
    return keys.narrow(2, 0, span.end), values.narrow(2, 0, span.end)


def _mask(span: Span, window: int | None, device: torch.device) -> Tensor | None:
    """None for a whole prompt or a single token, which have faster kernels."""
    window = window or span.end
    if window >= span.end and span.start in (0, span.end - 1):
        return None
    positions = torch.arange(span.end, device=device)
    distance = positions[span.start :, None] - positions
    return (distance >= 0) & (distance < window)


class PrefixCache:
    """Keys and values of recent prompts, kept so that a shared beginning is computed once."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._entries: OrderedDict[Prompt, KeyValues] = OrderedDict()  # least recently used first

    def uncached(self, prompt: Prompt) -> Span:
        """What is left to compute. Later prompts may borrow from it, even in the same pass."""
        length, best = 0, None
        for known in reversed(self._entries):
            if known[: length + 1] == prompt[: length + 1]:
                length, best = _shared_length(known, prompt), known
        if best:
            self._entries.move_to_end(best)
        start = min(length, len(prompt) - 1)  # the last token's logits are not kept
        span = Span(prompt[start:], start, {}, self._entries[best] if best else {})
        self._entries.setdefault(prompt, span.memory)
        return span

    def trim(self) -> None:
        total = sum(map(_size, self._entries.values()))
        while total > self._max_bytes:
            total -= _size(self._entries.popitem(last=False)[1])


def _shared_length(first: Prompt, second: Prompt) -> int:
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def _size(memory: KeyValues) -> int:
    return sum(keys.nbytes + values.nbytes for keys, values in memory.values())
