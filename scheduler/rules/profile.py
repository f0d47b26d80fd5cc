"""A profile is the rules that a pod is put to. Every attempt carries one."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from scheduler.cache.allocator import Allocator
from scheduler.cache.cluster import Cluster
from scheduler.model.record import PodRecord
from scheduler.rules.rule import Attempt, Check, Filter, Score


@dataclass(frozen=True)
class Profile:
    filters: tuple[Filter, ...]
    """In the order that decides which one a refused node is counted under."""
    scores: tuple[Score, ...]
    reading: Callable[[PodRecord], PodRecord] = lambda pod: pod
    """The pod as the rules are to see it."""
    unlisted_counters_pass: bool = False
    """Whether a node that lists none of a counted resource is taken to have enough."""

    @property
    def allocators(self) -> list[type[Allocator[Any]]]:
        return list(dict.fromkeys(rule.allocator for rule in self.filters if rule.allocator))

    def with_filters(self, wanted: Callable[[Filter], bool]) -> "Profile":
        return dataclasses.replace(self, filters=tuple(filter(wanted, self.filters)))

    def with_scores(self, wanted: Callable[[Score], bool]) -> "Profile":
        return dataclasses.replace(self, scores=tuple(filter(wanted, self.scores)))

    def attempt(self, cluster: Cluster, pod: PodRecord) -> Attempt:
        return Attempt(cluster, self.reading(pod), self)


def checks_of(attempt: Attempt) -> Iterator[tuple[Filter, Check]]:
    needed = [type(each) for each in attempt.cluster.allocators if each.needs(attempt.pod)]
    for rule in attempt.profile.filters:
        if rule.allocator is None or rule.allocator in needed:
            for check in rule.checks(attempt):
                yield rule, check
