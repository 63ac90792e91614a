from contextlib import suppress

import pytest
from builders import budgets
from hypothesis import given
from hypothesis import strategies as st

from e2cam.errors import E2camError
from e2cam.graph.budget import AUTO, Budget, Threshold, parse_budget

thresholds = st.decimals(0, 1, places=6).map(Threshold)
pieces = st.sampled_from([*"EeNnTt+-., %019", "25", "0.2", "0.000001", "100", "auto", "٣", "\n"])


@given(budgets | thresholds | st.just(AUTO))
def test_a_budget_reads_back_from_its_name(budget):
    assert parse_budget(str(budget)) == budget


@given(st.lists(pieces, max_size=7).map("".join) | st.text())
def test_any_text_is_a_budget_or_is_refused(text):
    with suppress(E2camError):
        budget = parse_budget(text)
        assert parse_budget(str(budget)) == budget


@pytest.mark.parametrize(
    ("text", "name"), [(" e12.50 + n020 ", "E12.5+N20"), ("t0.50", "T0.5"), ("Auto", "auto")]
)
def test_budgets_may_be_typed_loosely(text, name):
    assert str(parse_budget(text)) == name


@pytest.mark.parametrize("parse", [parse_budget, Budget.parse])
@pytest.mark.parametrize("text", ["", "25", "E101+N0", "E-1+N0", "E25+N20%", "T101", "half"])
def test_a_bad_budget_is_refused_with_an_example(parse, text):
    with pytest.raises(E2camError, match=r"E25\+N20\."):
        parse(text)


def test_fractions_are_not_taken_for_percentages():
    with pytest.raises(E2camError, match="percentages to remove, each from 0 to 100"):
        parse_budget("E0.25+N0.2")
