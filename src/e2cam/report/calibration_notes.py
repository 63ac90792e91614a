"""What a calibration found, or lacks, in words."""

from e2cam.evaluation.safe_budget import Choice, Promise, tasks_for_more
from e2cam.graph.budget import NO_PRUNING

_USUAL_CHANGE = 0.05  # a share of the answers, for the example in the advice


def conclusion(choice: Choice, promise: Promise, tasks: int) -> str:
    text = f"No budget was shown to have {promise}."
    for finding in choice.findings:
        if finding.verdict == "chosen":
            text = (
                f"{choice.budget} saves {finding.tokens_saved:.0f}% of the tokens, with {promise}."
            )
    if more := tasks_for_more(choice, promise):
        needed = _rounded(max(more[1], 1.2 * tasks))
        return f"{text} {more[0]} looks safe so far, and needs about {needed:,} tasks."
    if choice.budget == NO_PRUNING:
        return f"{text} Raise max_drop, try milder budgets, or train on more labels."
    return text


def too_few_tasks(promise: Promise, tasks: int, candidates: int) -> str:
    """Empty where there are enough."""
    if tasks >= (fewest := promise.tasks_needed(candidates)):
        return ""
    usual = _rounded(promise.tasks_needed(candidates, variance=_USUAL_CHANGE))
    more = f", and about {usual:,} if it changes 1 in {1 / _USUAL_CHANGE:g}"
    return (
        f"{tasks:,} tasks are too few to show {promise}. That needs {fewest:,} "
        f"tasks if pruning changes no answer{more if usual > 1.2 * fewest else ''}. Give more "
        "tasks, raise max_drop, or try fewer budgets."
    )


def _rounded(tasks: float) -> int:
    return int(float(f"{tasks:.2g}"))
