"""Separating a model's thinking from its answer."""

OPEN, CLOSE = "<think>", "</think>"


def split_thinking(text: str, *, maybe_unfinished: bool) -> tuple[str, str]:
    """Return the thinking and the answer.

    Some chat templates open the block themselves, so a thought can lack its first tag. With
    `maybe_unfinished` (thinking was on, and the reply was cut off) it can lack both.
    """
    opened = text.lstrip().startswith(OPEN)
    thought, closed, answer = text.lstrip().removeprefix(OPEN).partition(CLOSE)
    if closed and (opened or OPEN not in thought):
        return thought.strip(), answer.lstrip("\n")
    if not closed and (opened or maybe_unfinished):
        return thought.strip(), ""
    return "", text
