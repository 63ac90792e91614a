import forecast_error
import pytest
import serving_load

from e2cam.experiments.studies import throughput
from e2cam.labeling.e2.paper import PaperOptions


def test_the_throughput_study_sends_every_call_and_cannot_beat_the_ideal():
    rows = list(throughput.rows((8, 16), 1, latency=0.02, labelers=[PaperOptions(repetitions=1)]))
    assert [(row["slots"], row["calls"]) for row in rows] == [(8, 66), (16, 132)]
    assert all(row["over_ideal"] >= 1 and row["cpu_ms_per_call"] > 0 for row in rows)


@pytest.mark.slow
def test_the_forecast_study_foretells_the_tokens_that_the_probe_left():
    (row,) = forecast_error.rows([4], tasks=3, latency=0.03)
    assert 0 < row["calls"] < 3 * 66
    assert max(abs(row["prompt_error_%"]), abs(row["reply_error_%"])) < 35
    assert (row["answered_twice"], row["cached_%"] > 0) == (0, True)


@pytest.mark.slow
def test_the_serving_study_counts_the_calls_that_the_server_holds(monkeypatch):
    monkeypatch.setattr(serving_load, "_CONCURRENCY", 2)
    found = list(serving_load.rows(5))
    assert [row["requests"] for row in found] == [1, 2, 3, 4, 5]
    assert found[0]["most_calls_at_once"] in (1, 2)
