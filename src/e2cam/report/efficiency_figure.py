"""Accuracy after pruning, against the calls that the labels cost."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from e2cam.report.drawing import arm_styles, saved_figure


def draw_label_efficiency(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """A panel for each budget. Bars are the 95% intervals of the lead over random pruning."""
    budgets = list(dict.fromkeys(row["budget"] for row in rows))
    styles, ticks = arm_styles(row["labeler"] for row in rows), sorted({r["calls"] for r in rows})
    with saved_figure(path, (3.6 * len(budgets), 3.9)) as figure:
        for axes, budget in zip(figure.subplots(1, len(budgets)), budgets, strict=True):
            panel = [row for row in rows if row["budget"] == budget]
            for labeler, (colour, marker) in styles.items():
                points = [row for row in panel if row["labeler"] == labeler]
                bars = [
                    [abs(row[f"vs_random_{end}"] - row["vs_random"]) for row in points]
                    for end in ("low", "high")
                ]
                calls, accuracy = ([row[key] for row in points] for key in ("calls", "accuracy"))
                axes.errorbar(
                    calls, accuracy, bars, color=colour, marker=marker, capsize=2, label=labeler
                )
            random = fmean(row["random"] for row in panel)
            axes.axhline(random, color="#444444", linestyle=":", label="random pruning")
            axes.set(title=budget, xscale="log", xlabel="LLM calls for labels")
            axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
            axes.minorticks_off()
        figure.axes[0].set_ylabel("accuracy after pruning, %")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)
        figure.suptitle(f"Simulated: the mean of {max(row['worlds'] for row in rows)} worlds")
