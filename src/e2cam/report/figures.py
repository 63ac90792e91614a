"""The figure of one evaluation."""

from collections.abc import Sequence
from pathlib import Path

from e2cam.evaluation.results import ArmResult, Setting
from e2cam.report.drawing import arm_name, arm_styles, saved_figure
from e2cam.report.tables import describe


def draw_tradeoff(path: Path, setting: Setting, results: Sequence[ArmResult]) -> None:
    """Accuracy against tokens. A bar is the interval of the paired change from the first arm."""
    measured = [(r, r.accuracy, r.tokens) for r in results if r.accuracy is not None and r.tokens]
    styles = arm_styles(result.pruner for result in results)
    with saved_figure(path, (6.4, 4.4)) as figure:
        axes = figure.subplots()
        for result, accuracy, tokens in measured:
            (colour, marker), name = styles[result.pruner], arm_name(result.pruner)
            axes.plot(tokens, accuracy, marker, color=colour, markersize=9, alpha=0.8, label=name)
            if result is results[0]:
                axes.axhline(accuracy, color=colour, linewidth=0.8, linestyle=":")
            elif result.delta_low is not None and result.delta_high is not None:
                unpruned = accuracy - (result.delta or 0.0)
                low, high = unpruned + result.delta_low, unpruned + result.delta_high
                axes.vlines(tokens, low, high, color=colour, alpha=0.6, linewidth=2)
        if measured:
            axes.set_xlim(0, 1.1 * max(tokens for _, _, tokens in measured))
            axes.legend(title="bars: 95% interval of\nthe paired change", title_fontsize="small")
        axes.set(xlabel="tokens per run", ylabel=f"{setting.measure} (%)")
        axes.set_title(describe(setting, results), fontsize="medium")
