"""Separating a model's thinking from its answer."""

import re

CLOSE = "</think>"
_FINAL_CHANNEL = "<|end|><|start|>assistant<|channel|>final<|message|>"  # gpt-oss
_MARKERS = (
    ("<think>", CLOSE),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),  # Gemini
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),  # Mistral
    ("◁think▷", "◁/think▷"),  # Kimi
    ("<|channel|>analysis<|message|>", _FINAL_CHANNEL),
)
# How the thoughts of Qwen's and DeepSeek's models begin.
THOUGHT_OPENING = re.compile(
    r"\s*((okay|ok|alright)[,.] (so|let me|let's see|i|the user)|hmm+|let me think|the user"
    r"|thinking process)\b",
    re.IGNORECASE,
)


def split_thinking(text: str, *, maybe_unfinished: bool) -> tuple[str, str]:
    """Return the thinking and the answer.

    Some chat templates open the block themselves, so a thought can lack its first marker. With
    `maybe_unfinished` (thinking was on, and the reply was cut off) it can lack both.
    """
    start = text.lstrip()
    for opening, closing in _MARKERS:
        if start.startswith(opening):
            thought, _, answer = start.removeprefix(opening).partition(closing)
            return thought.strip(), answer.lstrip("\n")
    for opening, closing in _MARKERS:
        thought, closed, answer = start.partition(closing)
        if closed:  # after its opening marker, it is only mentioned
            return ("", text) if opening in thought else (thought.strip(), answer.lstrip("\n"))
    return (text.strip(), "") if maybe_unfinished else ("", text)
