"""Removing what dresses a reply without changing its answer: thinking, Markdown and LaTeX."""

import re
import unicodedata
from itertools import accumulate

# <think>, [THINK], <seed:think>, ◁think▷, <|begin_of_thought|>, and the channels of gpt-oss.
_TAG = r"[<\[◁]\|?{}(?:\w+:)?(?:think(?:ing)?|thoughts?|scratchpad)\|?[>\]▷]"
_THINKING_END = re.compile(
    _TAG.format("(?:/|end_(?:of_)?)") + r"|\|>final<\|message\|>|assistantfinal|<channel\|>"
    r"|</reasoning>(?=\s*\S)",
    re.I,
)
_THINKING_START = re.compile(
    _TAG.format("(?:start_|begin_of_)?") + r"|<\|channel(?:\|>analysis|>)", re.I
)
_SPECIAL_TOKEN = re.compile(r"<[|｜][\w▁]+[|｜]>|</s>|<end_of_turn>|<eos>|<EOS_TOKEN>")

_FONT = re.compile(r"\\(?:text(?:bf|it|rm)?|math(?:bf|it|rm)|mbox|boxed|fbox)\s*\{([^{}]*)\}")
_DRESSING = re.compile(
    r"(?<!\\)\\[()\[\]!]|\\(?:left|right|displaystyle)\b|(?:\b[A-Z]{1,2}(?=\$\d))?\\?[$€£¥₹₩₽]"
    r"|\^\{?\\circ\}?|(?<!\d)\*{2,3}|\*{2,3}(?!\d)"  # between digits, ** is a power
    r"|`|__|\\(?=%)|(?<=[\d,])\\,(?=\d)|</?(?:b|i|em|strong)>|[\u200b-\u200f\u202a-\u202e\ufeff]"
)
_SPACE = re.compile(r"(?<!\\)\\[,;: ]|\\q?quad|\\boxed ")
_FACTORIAL = re.compile(r"(?<![\d.,])(\d+)!(?= ?(?:[-+*/=}$]|\\[a-z)\]]))")  # no exclamation
_LOOKALIKES = str.maketrans("−–⁄’", "--/'")


def without_thinking(reply: str) -> str:
    # Some templates put the opening tag in the prompt, and a cut-off reply has no closing one.
    reply = _THINKING_START.split(_THINKING_END.split(reply)[-1], maxsplit=1)[0]
    reply = reply.replace("<|begin_of_box|>", "<answer>").replace("<|end_of_box|>", "</answer>")
    return _SPECIAL_TOKEN.sub("", reply).replace("\r\n", "\n")


def undress(text: str) -> str:
    if not text.isascii():  # NFKC alone would make 104 of 10⁴, and 21/2 of 2½
        text = re.sub(r"[⁻⁰¹²³⁴-⁹]+", r"^\g<0>", re.sub(r"[¼-¾⅐-⅞]", r" \g<0>", text))
        text = unicodedata.normalize("NFKC", text.replace("。", ". ").replace("、", ", "))
    text = _FACTORIAL.sub(r"(\1)!", text.translate(_LOOKALIKES).replace("{,}", ","))
    for _ in range(2):  # \boxed{\text{B}}
        text = _FONT.sub(r"\1", text)
    return " ".join(_SPACE.sub(" ", _DRESSING.sub("", text)).split()).strip("*_ ")


def braced(text: str) -> str:
    """A text that starts just inside a brace, up to the brace that closes it."""
    depths = accumulate((character == "{") - (character == "}") for character in text)
    return text[: next((end for end, depth in enumerate(depths) if depth < 0), None)]
