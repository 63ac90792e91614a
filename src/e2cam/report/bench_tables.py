"""The terminal table of each study: its title, and for each column a format for the rows."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.table import Table

from e2cam.report.tables import plain_table


def _keys(*keys: str, form: str = "") -> dict[str, str]:
    return {key.replace("_", " "): f"{{{key}:{form}}}" for key in keys}


def _leads(*keys: str) -> dict[str, str]:
    return {
        key.replace("_", " "): f"{{{key}:+.1f}} [{{{key}_low:+.1f}}, {{{key}_high:+.1f}}]"
        for key in keys
    }


_TABLES = {
    "recovery": (
        "Simulated worlds: the explainer's lead in points [95%]",
        _keys("world", "runs", "nodes", "budget")
        | {"coverage %": "{coverage:.1f}"}
        | _leads("vs_random", "vs_role_averages")
        | {"specialist %": "{specialist_kept:.1f}"},
    ),
    "designers": (
        "Simulated worlds: accuracy on held-out questions [95%]",
        _keys("world", "designer", "calls")
        | _keys("untrained", "trained", form=".1f")
        | _leads("gain", "shuffled_drop"),
    ),
    "cause_search": (
        "Simulated pipelines: percentages, and the cost of a solved problem",
        _keys("world", "regime", "search", "confirm", "planted")
        | _keys("recall", "precision", "cured", "executions", "calls", form=".1f")
        | {"of paper's": "{executions_over_paper:.2f}", "τ": "{tau:.2f}"},
    ),
    "label_efficiency": (
        "Simulated worlds: accuracy after pruning, and leads in points [95%, resampling worlds]",
        _keys("budget", "labeler")
        | {"calls": "{calls:,} (×{share_of_calls:.3f})", "accuracy": "{accuracy:.1f}"}
        | _leads("vs_random", "vs_rival")
        | {"rival, with all calls": "{rival}"},
    ),
    "redundancy": (
        "Simulated worlds with two redundant pairs of edges: percentages, on new questions",
        _keys("world", "labeler", "sent") | _keys("pairs_kept", "unpruned", "accuracy", form=".1f"),
    ),
    "calibration": (
        "Simulated worlds: promises broken at 95%, and tokens saved",
        _keys("world", "explainer", "scenario")
        | {
            "max_drop": "{max_drop:.2f}",
            "broken": "{broken} of {calibrations}",
            "saved %": "{tokens_saved:.1f}",
            "of the best valid": "{share_of_best:.2f}",
            "runs sent %": "{runs_sent:.1f}",
        },
    ),
    "throughput": (
        "Labelling against a simulated server in another process",
        _keys("labeler", "slots")
        | {
            "latency": "{latency_ms:g} ms",
            "calls": "{calls:,}",
            "wall": "{seconds:.1f} s",
            "ideal": "{ideal_seconds:.1f} s",
            "wall ÷ ideal": "{over_ideal:.3f}",
            "CPU a call": "{cpu_ms_per_call:.2f} ms",
        },
    ),
    "scaling": (
        "e2cam label with the simulated back end",
        {
            "labeler": "{labeler}",
            "tasks": "{tasks:,}",
            "wall": "{seconds:.1f} s (×{seconds_ratio:.2f})",
            "CPU": "{cpu_seconds:.1f} s (×{cpu_seconds_ratio:.2f})",
            "peak memory": "{peak_mb:.0f} MB (×{peak_mb_ratio:.2f})",
        },
    ),
    "explainer_speed": (
        "Training and deciding, on simulated labels",
        _keys("measure") | _keys("value", form=",.2f") | _keys("unit"),
    ),
    "serving": (
        "200 requests at once, against a simulated server in another process",
        _keys("requests", "concurrency", "most_calls_at_once", "threads")
        | _keys("longest_stall_ms", "memory_mb", form=".0f"),
    ),
    "prune": (
        "The time to prune a team",
        _keys("measure") | _keys("ms", "against_ms", "ratio", form=".3f") | _keys("target"),
    ),
}


def bench_table(study: str, rows: Sequence[Mapping[str, Any]]) -> Table:
    title, columns = _TABLES[study]
    cells = ([_cell(form, row) for form in columns.values()] for row in rows)
    return plain_table(title, list(columns), cells)


def _cell(form: str, row: Mapping[str, Any]) -> str:
    try:
        return form.format_map(row)
    except TypeError:  # None: there was nothing to measure it on
        return "-"
