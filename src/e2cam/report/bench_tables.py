"""Terminal tables for the benchmarks of throughput and scaling."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.table import Table

from e2cam.report.tables import _table

_Rows = Sequence[Mapping[str, Any]]


def throughput_table(rows: _Rows) -> Table:
    columns = {
        "labeler": "{labeler}",
        "slots": "{slots}",
        "latency": "{latency_ms:g} ms",
        "calls": "{calls:,}",
        "wall": "{seconds:.1f} s",
        "ideal": "{ideal_seconds:.1f} s",
        "wall ÷ ideal": "{over_ideal:.3f}",
        "CPU a call": "{cpu_ms_per_call:.2f} ms",
    }
    return _filled("Labelling against a simulated server in another process", columns, rows)


def scaling_table(rows: _Rows) -> Table:
    columns = {
        "labeler": "{labeler}",
        "tasks": "{tasks:,}",
        "wall": "{seconds:.1f} s (×{seconds_ratio:.2f})",
        "CPU": "{cpu_seconds:.1f} s (×{cpu_seconds_ratio:.2f})",
        "peak memory": "{peak_mb:.0f} MB (×{peak_mb_ratio:.2f})",
    }
    return _filled("e2cam label with the simulated back end", columns, rows)


def _filled(title: str, columns: Mapping[str, str], rows: _Rows) -> Table:
    cells = ([form.format_map(row) for form in columns.values()] for row in rows)
    return _table(title, list(columns), cells)
