"""Which downstream features change their meaning when a feature is corrupted."""

from collections.abc import Collection, Iterable, Mapping

from e2cam.labeling.cam.meaning import similarity
from e2cam.labeling.cam.pipeline import Documents
from e2cam.labeling.cam.prompts import as_text

Influence = Mapping[str, Collection[str]]


def changed_in_meaning(
    before: Documents, after: Documents, features: Iterable[str], encoder: str, threshold: float
) -> list[str]:
    """Those whose two values have a cosine similarity below the threshold."""
    texts = {name: (as_text(before[name]), as_text(after[name])) for name in features}
    return [n for n, (a, b) in texts.items() if a != b and similarity(encoder, a, b) < threshold]


def collective_influence(features: Iterable[str], influence: Influence) -> set[str]:
    """An estimate for a set that needs no execution: the union of its members' influence."""
    return {changed for name in features for changed in influence.get(name, ())}
