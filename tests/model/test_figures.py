"""Amounts as people read them."""

import random

import pytest

from scheduler.model.figures import by_number, figure, percent, settable, shortage
from scheduler.model.quantity import amount

FIGURES = {
    ("memory", "82432Mi"): "80.5Gi",
    ("memory", "24G"): "22.4Gi",
    ("memory", "100Gi"): "100Gi",
    ("memory", "1000"): "1000",
    ("memory", "0"): "0",
    ("cpu", "100"): "100",
    ("cpu", "1250m"): "1.25",
    ("example.com/fpga", "2048"): "2048",
}


@pytest.mark.parametrize(("given", "shown"), FIGURES.items())
def test_a_figure(given, shown):
    assert figure(given[0], amount(*given)) == shown


def test_a_near_miss_does_not_read_as_enough():
    assert shortage("memory", 8 << 30, (8 << 30) - (1 << 20)) == "needs 8Gi memory, 7.999Gi free"
    assert [percent(each, 1000) for each in (999, 1000, 1001)] == ["99%", "100%", "101%"]


def test_what_is_settable_reads_back_exactly():
    rng = random.Random(0)
    for _ in range(500):
        resource, value = rng.choice(["cpu", "memory"]), rng.randrange(1, 10_000) << rng.randrange(40)
        assert amount(resource, settable(resource, value)) == value


def test_names_sort_by_their_numbers():
    names = ["a", "a-1", "gpu-02", "gpu-2", "gpu-2-a", "gpu-10", "gpu-a"]
    assert sorted(set(names), key=by_number) == names
