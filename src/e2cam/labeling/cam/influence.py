"""Which downstream features change their meaning when a feature is corrupted."""

from collections.abc import Collection, Iterable, Mapping

from e2cam.labeling.cam.pipeline import Documents
from e2cam.labeling.cam.prompts import as_text

Influence = Mapping[str, Collection[str]]


def changed_in_meaning(
    before: Documents, after: Documents, features: Iterable[str], encoder: str, threshold: float
) -> list[str]:
    """Those whose two values have a cosine similarity below the threshold."""
    reworded = [name for name in features if before[name] != after[name]]
    if not reworded:
        return []

    from e2cam.encoder import load_encoder  # imports torch

    embed = load_encoder(encoder).embed
    old, new = (embed([as_text(values[name]) for name in reworded]) for values in (before, after))
    similarities = (old * new).sum(dim=1).tolist()
    return [name for name, value in zip(reworded, similarities, strict=True) if value < threshold]


def collective_influence(features: Iterable[str], influence: Influence) -> set[str]:
    """An estimate for a set that needs no execution: the union of its members' influence."""
    return {changed for name in features for changed in influence.get(name, ())}
