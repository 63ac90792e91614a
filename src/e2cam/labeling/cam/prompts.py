"""What stages, reviewers and rewriters are sent. Any change of wording makes stored calls miss."""

import json
from collections.abc import Iterable, Mapping, Sequence

from e2cam.labeling.cam.pipeline import PROBLEM, Documents, Field, Review, Stage, Value
from e2cam.llm.calls import ChatMessage
from e2cam.tasks.task import Task

STAGE_PREFIX = "Your stage: "
REVIEW_PREFIX = "Your review: "
HEADING = "## "
PROGRAM_RULE = "\nThe program must run as it is, with no fence or remark around it."

CORRUPT = (
    "You make test data for a software team. First invent a problem that resembles the one below "
    "but has other answers. Then rewrite every note as the team would have written it for your "
    "problem. Change the meaning of each note: another condition, algorithm, signature, language, "
    "file or package. Keep the notes believable, in their own style, and in agreement with each "
    "other. Never copy a note, and never hint that one is wrong."
)
# Asked for first, since a model that starts on the notes tends to copy them.
MISREADING = Field("other problem", "a similar problem with other answers, in one sentence")
PARAPHRASE = (
    "Say each note below in other words. Keep its meaning exactly, and keep every name, number "
    "and signature as it is."
)
# For the retest. Shown the problem, or the notes' own keys, a small model copies the notes.
REWORD = (
    "Reword each note in a fresh sentence of your own. Its meaning, names and numbers must stay "
    "the same."
)
REWORDED = " reworded"
_REWORDINGS = {  # without an example, it may answer with a key's description
    "Goal": ("Return the number of vowels in a word.", "Count a word's vowels, and return that."),
    "Method": ("return sorted(names)[0]", "Sort names, and return the first item."),
    "Limit": ("If the text is empty, return None.", "An empty text gives None."),
}
REPAIR = (
    "A program written from the notes below turned out wrong. Check each note against the "
    "problem, and rewrite it so that it is right, clear and complete."
)
RECONCILE = (
    "A program is about to be written from the notes below. Check that they agree with each other "
    "and with the problem. If they do, copy them unchanged. If not, mend them."
)
NOMINATE = (
    "A program is written from the notes below. Name the notes in which a mistake would most "
    "surely make the program wrong, the most harmful first."
)


def stage_prompt(stage: Stage, inputs: Documents, is_coder: bool) -> tuple[ChatMessage, ...]:
    system = f"{STAGE_PREFIX}{stage.role}\n{stage.prompt}"
    return _prompt(system, inputs, _described(stage.fields), PROGRAM_RULE if is_coder else "")


def review_prompt(
    review: Review, inputs: Documents, draft: Documents, report: str = ""
) -> tuple[ChatMessage, ...]:
    keys = {
        "feedback": "what is wrong and how to mend it, in a sentence or two",
        "approved": "true if nothing needs to change",
    }
    return _prompt(
        f"{REVIEW_PREFIX}{review.role}\n{review.prompt}", {**inputs, **draft}, keys, report
    )


def rewrite_prompt(
    instruction: str, task: Task, fields: Sequence[Field], documents: Documents
) -> tuple[ChatMessage, ...]:
    notes = {field.name: documents[field.name] for field in fields if field is not MISREADING}
    return _prompt(instruction, {PROBLEM: task.statement, **notes}, _described(fields))


def rewording_prompt(notes: Documents) -> tuple[ChatMessage, ...]:
    def asked(notes: Documents) -> tuple[ChatMessage, ...]:
        return _prompt(REWORD, notes, {name + REWORDED: "its meaning" for name in notes})

    example = asked({name: old for name, (old, _) in _REWORDINGS.items()})
    reply = json.dumps({name + REWORDED: new for name, (_, new) in _REWORDINGS.items()})
    return *example, ChatMessage("assistant", reply), asked(notes)[-1]


def nomination_prompt(task: Task, notes: Documents, count: int) -> tuple[ChatMessage, ...]:
    keys = {"notes": f"{count} different names out of {', '.join(notes)}"}
    return _prompt(NOMINATE, {PROBLEM: task.statement, **notes}, keys)


def wording(task: Task) -> list[str]:
    """All that this module adds to a pipeline's own words, for digests."""
    stage = Stage("", "", "", (), ())
    prompts = (
        stage_prompt(stage, {"": [""]}, is_coder=True),
        review_prompt(Review("", ""), {}, {}),
        nomination_prompt(task, {}, 0),
    )
    return [
        CORRUPT,
        MISREADING.description,
        PARAPHRASE,
        *(message.content for prompt in prompts for message in prompt),
    ]


def as_text(value: Value) -> str:
    return value if isinstance(value, str) else "\n".join(f"- {item}" for item in value)


def _described(fields: Iterable[Field]) -> dict[str, str]:
    return {field.name: field.description for field in fields}


def _prompt(
    system: str, sections: Documents, keys: Mapping[str, str], closing: str = ""
) -> tuple[ChatMessage, ...]:
    blocks = [f"{HEADING}{name}\n{as_text(value)}" for name, value in sections.items()]
    listing = "\n".join(f"- {name}: {description}" for name, description in keys.items())
    blocks.append(f"{HEADING}Your reply\nOne JSON object with these keys:\n{listing}{closing}")
    return ChatMessage("system", system), ChatMessage("user", "\n\n".join(blocks))
