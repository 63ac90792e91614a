"""Whether two versions of a feature mean different things. Its models run in this process."""

from collections.abc import Callable, Iterable
from functools import cache
from threading import Lock

from e2cam.errors import E2camError
from e2cam.labeling.cam.analysis import Verdict
from e2cam.labeling.cam.edits import NUMBER, SIGNATURE, parameters, sentences
from e2cam.labeling.cam.pipeline import Documents
from e2cam.labeling.cam.prompts import as_text
from e2cam.labeling.cam.settings import CamOptions

_LIKELY = 0.5
_ONE_AT_A_TIME = Lock()  # a tokenizer cannot serve two threads


def compare(before: str, after: str, options: CamOptions) -> Verdict:
    """A small edit leaves two texts similar, so the NLI model reads the sentences that differ."""
    assert options.nli
    signatures = _signatures(before), _signatures(after)
    lengths = sorted(len(text.split()) for text in (before, after))
    if lengths[1] > 4 * lengths[0] + 10 or (signatures[0] and not signatures[1]):
        return "other_form"
    if signatures[0] - signatures[1]:  # an NLI model cannot read code
        return "other_signature"
    if all(text.startswith("def ") and "\n" not in text.strip() for text in (before, after)):
        return "reworded"
    old, new = sentences(before), sentences(after)
    lost = " ".join(part for part in old if part not in new)
    added = " ".join(part for part in new if part not in old)
    numbers = set(NUMBER.findall(lost)), set(NUMBER.findall(added))
    if numbers[0] - numbers[1] and numbers[1] - numbers[0]:  # nor does it count well
        return "other_number"
    relate = load_nli(options.nli)
    if not added:
        return "says_less" if lost and relate(after, lost)["entailment"] < _LIKELY else "reworded"
    relation = relate(lost or before, added)
    if relation["contradiction"] > _LIKELY:
        return "contradicts"
    is_far = similarity(options.encoder, before, after) < options.threshold
    return "dissimilar" if is_far and relation["entailment"] < _LIKELY else "reworded"


def changed_in_meaning(
    before: Documents, after: Documents, features: Iterable[str], encoder: str, threshold: float
) -> list[str]:
    """Those whose two values have a cosine similarity below the threshold."""
    texts = {name: (as_text(before[name]), as_text(after[name])) for name in features}
    return [n for n, (a, b) in texts.items() if a != b and similarity(encoder, a, b) < threshold]


def load_models(options: CamOptions) -> None:
    """Raises if one cannot be had."""
    assert options.nli
    similarity(options.encoder, "", "")  # first, since it turns off the progress bars
    load_nli(options.nli)


def _signatures(text: str) -> set[tuple[str, int]]:
    return {(name, len(parameters(listed))) for name, listed in SIGNATURE.findall(text)}


def similarity(encoder: str, before: str, after: str) -> float:
    from e2cam.encoder import load_encoder  # imports torch

    old, new = load_encoder(encoder).embed([before, after])
    return float(old @ new)


@cache
def load_nli(name: str) -> Callable[[str, str], dict[str, float]]:
    """From a premise and a hypothesis to the probability of each relation."""
    from sentence_transformers import CrossEncoder

    try:
        model = CrossEncoder(name, device="cpu")
    except (OSError, ValueError) as error:
        raise E2camError(
            f"Cannot load labeler.nli={name}. Check its name and the connection to the model hub, "
            f"or set it to null, which leaves corruptions unchecked. {str(error).splitlines()[0]}"
        ) from error
    labels = [label.lower() for _, label in sorted(model.config.id2label.items())]
    if not {"contradiction", "entailment"} <= set(labels):
        raise E2camError(f"labeler.nli={name} is no NLI model: it has no label 'contradiction'.")

    def relate(premise: str, hypothesis: str) -> dict[str, float]:
        with _ONE_AT_A_TIME:
            found = model.predict(
                (premise, hypothesis), apply_softmax=True, show_progress_bar=False
            )
        return dict(zip(labels, found.tolist(), strict=True))

    return relate
