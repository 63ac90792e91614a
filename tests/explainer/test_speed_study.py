import pytest

from e2cam.experiments.studies.explainer_speed import rows as speed_rows


@pytest.mark.slow
def test_the_speed_study_gives_every_figure():
    rows = list(speed_rows(20))
    assert {tuple(row) for row in rows} == {("evidence", "measure", "value", "unit")}
    values = {row["measure"]: row["value"] for row in rows}
    assert len(values) == 12
    assert min(values.values()) > 0
    assert values["ten times the graphs, against the time of the first"] == pytest.approx(
        values["reading 200 graphs and one epoch"] / values["reading 20 graphs and one epoch"]
    )
