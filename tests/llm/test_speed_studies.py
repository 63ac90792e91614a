import pytest

from e2cam.errors import E2camError
from e2cam.experiments.studies import scaling, serving, throughput
from e2cam.labeling.e2.options import PaperOptions
from e2cam.report.bench_tables import bench_table


def test_the_throughput_study_sends_every_call_and_cannot_beat_the_ideal():
    rows = list(throughput.rows((8, 16), 1, latency=0.02, labelers=[PaperOptions(repetitions=1)]))
    assert [(row["slots"], row["calls"]) for row in rows] == [(8, 66), (16, 132)]
    assert all(row["over_ideal"] >= 1 and row["cpu_ms_per_call"] > 0 for row in rows)
    assert bench_table("throughput", rows).row_count == 2


@pytest.mark.slow
def test_the_scaling_study_measures_the_command_and_not_its_caller():
    ballast = b"x" * (300 << 20)
    small, large = rows = list(scaling.rows(1, ["paper"]))
    assert (small["labels"], large["labels"]) == (1, 10)
    assert large["peak_mb_ratio"] == large["peak_mb"] / small["peak_mb"]
    assert 20 < small["peak_mb"] < len(ballast) >> 20
    assert bench_table("scaling", rows).row_count == 2


@pytest.mark.slow
def test_the_serving_study_counts_the_calls_that_the_server_holds(monkeypatch):
    monkeypatch.setattr(serving, "_CONCURRENCY", 2)
    rows = list(serving.rows(5))
    assert [row["requests"] for row in rows] == [1, 2, 3, 4, 5]
    assert 1 <= rows[0]["most_calls_at_once"] <= 2
    assert bench_table("serving", rows).row_count == 5


def test_a_command_that_fails_gives_no_figure():
    with pytest.raises(E2camError, match="There is no labeler=slow"):
        next(scaling.rows(1, ["slow"]))
