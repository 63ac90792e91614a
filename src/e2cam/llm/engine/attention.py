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


class StoppedError(Exception):
    """The back end was closed in the middle of a pass."""


@dataclass(frozen=True)
class Span:
    """The positions of one sequence that this pass computes."""

    start: int
    end: int
    memory: KeyValues  # the sequence's own, which the pass extends
    past: KeyValues  # holds the positions before `start`: `memory`, or an earlier sequence's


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
        raise StoppedError
    if options.get("softcap") is not None or options.get("s_aux") is not None:
        raise E2camError("llm=local cannot run this model's kind of attention. Use llm=vllm.")
    sizes = [span.end - span.start for span in spans]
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
    keys.narrow(2, span.start, span.end - span.start).copy_(new_keys)
    values.narrow(2, span.start, span.end - span.start).copy_(new_values)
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

    def longest(self, prompt: Prompt) -> tuple[int, KeyValues]:
        """How many of the prompt's first tokens are known, and the memory that holds them."""
        length, best = 0, None
        for known in reversed(self._entries):
            if known[: length + 1] == prompt[: length + 1]:
                length, best = _shared_length(known, prompt), known
        if best is None:
            return 0, {}
        self._entries.move_to_end(best)
        return length, self._entries[best]

    def add(self, prompt: Prompt, memory: KeyValues) -> None:
        """`memory` may still be empty, if the next pass fills it."""
        self._entries.setdefault(prompt, memory)

    def trim(self) -> None:
        total = sum(map(_size, self._entries.values()))
        while total > self._max_bytes:
            total -= _size(self._entries.popitem(last=False)[1])


def _shared_length(first: Prompt, second: Prompt) -> int:
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def _size(memory: KeyValues) -> int:
    return sum(keys.nbytes + values.nbytes for keys, values in memory.values())
