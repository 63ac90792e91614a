"""Which labels are learned from, and under which rule of utility."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from e2cam.errors import E2camError
from e2cam.explainer.options import UtilityChanges
from e2cam.labeling.label_file import LazyLabels
from e2cam.labeling.labels import Label
from e2cam.labeling.utility import SignedRule, UtilityRule

_log = logging.getLogger(__name__)


def usable_labels(
    sources: Iterable[Sequence[Label]], changes: UtilityChanges = UtilityChanges()
) -> Sequence[Label]:
    """Each label keeps its own rule, but for the changes. Those of the paper's rule select it."""
    best: dict[object, tuple[tuple[int, int], Sequence[Label], int]] = {}
    paper_changes = changes.model_dump(exclude_none=True, exclude={"agent_weight"})
    rules, read, edges_only = set[UtilityRule | SignedRule](), 0, 0
    for labels in sources:
        read += len(labels)
        for index, label in enumerate(labels):
            if label.failure:
                continue
            if rule := _rule(label, changes.agent_weight, paper_changes):
                rules.add(rule)
            edges_only += isinstance(rule, SignedRule) and label.removed_no_agent
            # The same measurement may lie in several folders. It counts once: with the newest
            # grades, and then with the most runs, as a larger max_calls buys them.
            key = label.inputs, label.task_id, label.graph_id, label.conditions
            merit = label.grader, len(label.runs)
            if key not in best or merit >= best[key][0]:
                best[key] = merit, labels, index
    if not (chosen := list(best.values())):
        raise E2camError("There is no finished label to train on. Run `e2cam label` first.")
    _refuse_to_mix(rules)
    if left_out := read - len(chosen):
        _log.warning("%d failed or repeated label(s) are left out.", left_out)
    if edges_only:
        _log.warning(
            "%d label(s) did not remove agents, so they teach that no agent has an effect. To "
            "prune agents, label again with labeler.nodes=removal; the stored calls are reused.",
            edges_only,
        )

    def derived(place: int) -> Label:
        _, labels, index = chosen[place]
        rule = _rule(label := labels[index], changes.agent_weight, paper_changes)
        if rule is None or rule in (label.signed_rule, label.utility_rule):
            return label
        return label.derived(label.read_team(), rule)

    return LazyLabels(len(chosen), derived)


def _rule(
    label: Label, agent_weight: float | None, paper_changes: dict[str, Any]
) -> UtilityRule | SignedRule | None:
    if label.utility_rule is None and label.signed_rule is None:
        return None
    if agent_weight is None:
        if paper_changes:
            return replace(label.utility_rule or UtilityRule(), **paper_changes)
        return label.signed_rule or label.utility_rule
    if paper_changes:
        raise E2camError(
            f"labeler.{next(iter(paper_changes))} belongs to the paper's utility, and "
            "labeler.agent_weight to the fast one. Give only one of them."
        )
    if agent_weight and not label.grades_agents and label.baseline[0].support is None:
        raise E2camError(
            "These labels did not grade the agents' own answers. Use labeler.agent_weight=0, or "
            "label again with labeler=fast; the calls already stored are reused."
        )
    return SignedRule(agent_weight)


def _refuse_to_mix(rules: set[UtilityRule | SignedRule]) -> None:
    if len({type(rule) for rule in rules}) > 1:
        raise E2camError(
            "These labels come from both labeler=paper and labeler=fast, whose utilities differ. "
            "Derive one kind from all: labeler.agent_weight=0 gives signed ones, and "
            "labeler.nodes=incident the paper's."
        )
    for key in {key for rule in rules for key in vars(rule)}:
        if len({getattr(rule, key) for rule in rules}) > 1:
            raise E2camError(f"The labels differ in labeler.{key}. Choose one with that key.")
