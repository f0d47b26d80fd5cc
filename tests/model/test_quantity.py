from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.model.quantity import QuantityError, amount, parse, to_quantity

seeded = settings(derandomize=True, max_examples=500, deadline=None, database=None)


@pytest.mark.parametrize(
    ("resource", "text", "expected"),
    [
        ("cpu", "100m", 100),
        ("cpu", ".5", 500),
        ("cpu", "5.", 5000),
        ("cpu", 0.1, 100),
        ("cpu", "1n", 1),
        ("cpu", " +2 ", 2000),
        ("memory", "1E", 10**18),
        ("memory", "1E3", 1000),
        ("memory", "1Ei", 2**60),
        ("memory", "9Ei", 2**63 - 1),
        ("memory", "50E", 50 * 10**18),
        ("memory", "0.1Mi", 104858),
        ("memory", "100m", 1),
        ("memory", "1e-999999999", 1),
    ],
)
def test_amounts_are_exact(resource, text, expected):
    assert amount(resource, text) == expected


@pytest.mark.parametrize(
    "text", ["", "1K", "1e", "1ki", "1e3m", "1e3Ki", "NaN", "1_000", "1 Gi", "1,5", "\u0663", True]
)
def test_what_kubernetes_refuses_is_refused(text):
    with pytest.raises(QuantityError, match="is not a quantity"):
        parse(text)


@seeded
@given(st.text() | st.text("0123456789.+-eEinumkKMGTP ", max_size=30))
def test_any_text_is_read_to_the_nano_or_refused(text):
    try:
        value = parse(text)
    except QuantityError:
        return
    assert (value * 10**9).denominator == 1
    assert any(each.isdigit() for each in text)


@seeded
@given(st.integers(0, 10**9), st.integers(0, 6), st.sampled_from([("m", -3), ("", 0), ("G", 9), ("e7", 7)]))
def test_decimals_lose_nothing(digits, places, suffix):
    whole, fraction = divmod(digits, 10**places)
    expected = Fraction(digits, 10**places) * Fraction(10) ** suffix[1]
    assert parse(f"{whole}.{fraction:0{places}}{suffix[0]}") == expected


@seeded
@given(st.sampled_from(["cpu", "memory", "example.com/id"]), st.integers(0, 2**40), st.integers(0, 22))
def test_an_amount_reads_back_from_its_quantity(resource, value, shift):
    assert amount(resource, to_quantity(resource, value << shift)) == value << shift
