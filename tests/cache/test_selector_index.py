import random

import pytest

from scheduler.cache.selector_index import SelectorIndex
from scheduler.model.selectors import Requirement, Selector

KEYS = [f"key-{number}" for number in range(12)]
VALUES = ["a", "b", "c"]
NAMESPACES = [f"team-{number}" for number in range(12)]


def random_selector(rng):
    def requirement():
        operator = rng.choice(["In", "In", "In", "NotIn", "Exists", "DoesNotExist"])
        values = rng.choices(VALUES, k=rng.randint(0, 3)) if operator.endswith("In") else ()
        return Requirement(rng.choice(KEYS), operator, tuple(values))

    return Selector.of(requirement() for _ in range(rng.choice([0, 1, 1, 2, 3, 10])))


@pytest.mark.parametrize("seed", range(20))
def test_every_selector_that_matches_is_found_once_and_nothing_is_left_behind(seed):
    rng, index = random.Random(seed), SelectorIndex()
    filed = {
        item: (random_selector(rng), rng.choice([None, rng.sample(NAMESPACES, rng.choice([0, 1, 2, 10]))]))
        for item in range(200)
    }
    for item, (selector, namespaces) in filed.items():
        index.add(selector, namespaces, item)
    while filed:
        namespace = rng.choice(NAMESPACES)
        labels = {key: rng.choice(VALUES) for key in rng.sample(KEYS, rng.randint(0, 12))}
        found = index.candidates(namespace, labels)
        assert len(found) == len(set(found))
        assert set(filed) >= set(found)
        assert set(found) >= {
            item
            for item, (selector, namespaces) in filed.items()
            if selector.matches(labels) and (namespaces is None or namespace in namespaces)
        }
        item = rng.choice(list(filed))
        index.remove(*filed.pop(item), item)
    assert not index


@pytest.mark.parametrize("releases", [100, 1000])
def test_a_pod_reaches_only_its_own_release_among_those_that_share_labels(releases):
    def labels(release):
        return {"app.kubernetes.io/component": "web", "app.kubernetes.io/instance": f"release-{release}"}

    index = SelectorIndex()
    for release in range(releases):
        index.add(Selector.equal_to(labels(release)), ["shared"], release)
        index.add(Selector.equal_to({"app": "web"}), [f"tenant-{release}"], -release)
    assert index.candidates("shared", labels(7)) == [7]
    assert index.candidates("tenant-7", {"app": "web"}) == [-7]
