"""Removing the Markdown and LaTeX that dress an answer without changing it."""

import re

_FONT = re.compile(r"\\(?:text(?:bf|it|rm)?|math(?:bf|it|rm)|mbox|boxed|fbox)\s*\{([^{}]*)\}")
_DRESSING = re.compile(
    r"\\[()\[\]!]|\\(?:left|right|displaystyle)\b|\\?[$€£¥₹]|\^\{?\\circ\}?|`|__"
    r"|(?<!\d)\*{2,3}|\*{2,3}(?!\d)"  # between digits, ** is a power
    r"|\\(?=%)|(?<=\d)\\,(?=\d)|</?(?:b|i|em|strong)>"
)
_SPACE = re.compile(r"\\[,;: ]|\\q?quad")
_LOOKALIKES = str.maketrans("−–－：（）\u00a0\u2009\u202f", "---:()   ")


def undress(text: str) -> str:
    text = text.translate(_LOOKALIKES).replace("{,}", ",")
    for _ in range(2):  # \boxed{\text{B}}
        text = _FONT.sub(r"\1", text)
    return " ".join(_SPACE.sub(" ", _DRESSING.sub("", text)).split()).strip("*_ ")


def braced(text: str, start: int) -> str:
    """The text from `start`, just inside a brace, to the brace that closes it."""
    depth = 1
    for end in range(start, len(text)):
        depth += {"{": 1, "}": -1}.get(text[end], 0)
        if depth == 0:
            return text[start:end]
    return text[start:]
