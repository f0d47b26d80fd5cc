"""A profile is the rules that a pod is put to. Every attempt carries one."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from scheduler.cache.allocator import Allocator
from scheduler.cache.cluster import Cluster
from scheduler.model.record import PodRecord
from scheduler.rules.rule import SCHEDULER_ERROR, Attempt, Check, Filter, Scope, Score


@dataclass(frozen=True)
class Profile:
    filters: tuple[Filter, ...]
    """In the order that decides which one a refused node is counted under."""
    scores: tuple[Score, ...]
    reading: Callable[[PodRecord], PodRecord] = lambda pod: pod
    """The pod as the rules are to see it."""
    unlisted_counters_pass: bool = False
    """Whether a node that lists none of a counted resource is taken to have enough."""
    raised: Mapping[tuple[str | None, str], int] = field(default_factory=dict, hash=False)
    """Limits to take in place of the policy's, by budget and resource."""

    @cached_property
    def label_readers(self) -> list[Callable[[Attempt], Iterable[str]]]:
        return [rule.labels_read for rule in self.filters if rule.labels_read]

    @cached_property
    def allocators(self) -> list[type[Allocator[Any]]]:
        return list(dict.fromkeys(rule.allocator for rule in self.filters if rule.allocator))

    @cached_property
    def node_local(self) -> "Profile":
        """Only the rules that look at one node alone."""
        return self._part(node_local=True)

    @cached_property
    def cluster_wide(self) -> "Profile":
        """Only the others."""
        return self._part(node_local=False)

    @cached_property
    def policy_rules(self) -> "Profile":
        """Without kube-scheduler's filters."""
        return self.with_filters(lambda rule: rule.scope is not Scope.KUBERNETES)

    def with_filters(self, wanted: Callable[[Filter], bool]) -> "Profile":
        return dataclasses.replace(self, filters=tuple(filter(wanted, self.filters)))

    def attempt(self, cluster: Cluster, pod: PodRecord) -> Attempt:
        return Attempt(cluster, self.reading(pod), self)

    def _part(self, *, node_local: bool) -> "Profile":
        scores = tuple(rule for rule in self.scores if rule.node_local is node_local)
        return dataclasses.replace(
            self.with_filters(lambda rule: rule.node_local is node_local), scores=scores
        )


def checks_of(attempt: Attempt) -> list[tuple[Filter, Check]]:
    attempt.cluster.pace()
    needed = [None, *[type(each) for each in attempt.cluster.allocators if each.needs(attempt.pod)]]
    checks = [
        (rule, check)
        for rule in attempt.profile.filters
        if rule.allocator in needed
        for check in rule.checks(attempt)
    ]
    return _with_aborts(attempt, checks) if needed[1:] else checks


def _with_aborts(attempt: Attempt, checks: list[tuple[Filter, Check]]) -> list[tuple[Filter, Check]]:
    for index, (rule, check) in enumerate(checks):
        if check.aborts:
            reached = check.refused & attempt.cluster.nodes.present
            for _, earlier in checks[:index]:
                reached &= ~earlier.refused
            if reached.any():
                error = check.aborts(int(reached.argmax()))
                checks[index] = rule, Check.of_pod(attempt, error, SCHEDULER_ERROR)
    return checks
