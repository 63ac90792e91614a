"""Which labels become examples, and under which rule of utility."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from e2cam.errors import E2camError
from e2cam.explainer.examples import Example, FeatureExample, SignedExample, with_keepers_weighed
from e2cam.labeling.labels import Label
from e2cam.labeling.signed import SignedRule
from e2cam.labeling.utility import UtilityRule

_log = logging.getLogger(__name__)


def examples_from(
    labels: Iterable[Label], agent_weight: float | None = None, **paper_changes: Any
) -> list[Example]:
    """Each label keeps its own rule, but for the changes. Those of the paper's rule select it."""
    best: dict[object, tuple[tuple[int, int], Example]] = {}
    rules, read, edges_only = set[UtilityRule | SignedRule](), 0, 0
    for label in labels:
        read += 1
        if label.failure:
            continue
        if rule := _rule(label, agent_weight, paper_changes):
            rules.add(rule)
        edges_only += isinstance(rule, SignedRule) and _removed_no_agent(label)
        # The same measurement may lie in several folders, and counts once.
        key, merit = (label.inputs, label.task_id, label.graph_id, label.conditions), _merit(label)
        example = _example(label, rule)
        if key not in best or merit >= best[key][0]:
            best[key] = merit, example
    examples = with_keepers_weighed([example for _, example in best.values()])
    if not examples:
        raise E2camError("There is no finished label to train on. Run `e2cam label` first.")
    _refuse_to_mix(rules)
    if left_out := read - len(examples):
        _log.warning("%d failed or repeated label(s) are left out.", left_out)
    if edges_only:
        _log.warning(
            "%d label(s) did not remove agents, so they teach that no agent has an effect. To "
            "prune agents, label again with labeler.nodes=removal; the stored calls are reused.",
            edges_only,
        )
    if not any(example.has_signal for example in examples):
        _log.warning(
            "No removal changed anything, so these labels can teach the explainer nothing."
        )
    return examples


def _example(label: Label, rule: UtilityRule | SignedRule | None) -> Example:
    if rule is None:
        return FeatureExample.of(label)
    if isinstance(rule, SignedRule):
        return SignedExample.of(label, rule)
    return Example.from_label(label, rule)


def _merit(label: Label) -> tuple[int, int]:
    """Newer grades come first, and then more runs, as a larger max_calls buys them."""
    parts = (*label.edges, *label.nodes)
    return label.grader, sum(len(part.outcomes) + bool(part.joint) for part in parts)


def _removed_no_agent(label: Label) -> bool:
    return len(label.nodes) > 1 and not any(node.outcomes for node in label.nodes)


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
    if agent_weight and not label.calls and label.baseline[0].support is None:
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
