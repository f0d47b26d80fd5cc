"""Topology spread: the hard constraints filter, and the soft and default ones score."""

import math
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from scheduler.cache.changes import POD_CHANGES, Change
from scheduler.cache.columns import CEILING, Mask, Reals, Vector
from scheduler.cache.peers import PodQuery
from scheduler.model.constraints import Spread
from scheduler.model.node import HOSTNAME_LABEL, ZONE_LABEL
from scheduler.model.record import PodRecord
from scheduler.model.selectors import EVERYTHING, NOTHING, Selector
from scheduler.rules.matching import selected_by, tainted_against
from scheduler.rules.rule import MAX_SCORE, Attempt, Check, Filter, Room, Score, Scores, Watched

REASON = "node(s) didn't match pod topology spread constraints"
MISSING_LABEL_REASON = f"{REASON} (missing required label)"

_DEFAULT_SKEWS = ((HOSTNAME_LABEL, 3), (ZONE_LABEL, 5))


class _Counted(NamedTuple):
    """The nodes whose pods count for a constraint, and the numbers of their domains."""

    nodes: Mask
    domains: Vector


def checks(attempt: Attempt) -> Iterator[Check]:
    constraints = attempt.pod.shape.constraints
    keys = tuple(each.topology_key for each in constraints.hard_spread)
    for spread in constraints.hard_spread:
        yield from _hard_checks(attempt, spread, keys)


def _hard_checks(attempt: Attempt, spread: Spread, keys: tuple[str, ...]) -> Iterator[Check]:
    cluster, key = attempt.cluster, spread.topology_key
    label = cluster.nodes.label(key)
    yield Check(~_keyed(attempt, (key,)), MISSING_LABEL_REASON, lambda _: f"has no label {key}", watched=())

    query, counted = _query(attempt.pod, spread), _counted(attempt, spread, keys)
    in_domain = label.domain_sums(cluster.placed.peers[query] * counted.nodes)
    # Each domain is compared with the emptiest of the others, which stays put as pods join or leave it.
    others = np.zeros(label.size, np.int64)
    if len(counted.domains) >= spread.min_domains:
        counts = in_domain[counted.domains]
        emptiest = counts.argmin()
        others[:] = counts[emptiest]
        counts[emptiest] = CEILING
        others[counted.domains[emptiest]] = counts.min()
    spare = others - in_domain + spread.max_skew
    spare[0] = CEILING

    def share(other: PodRecord, slot: int) -> int:
        return query.matches(other) and bool(counted.nodes[slot])

    def detail(slot: int) -> str:
        number = label.numbers[slot]
        return (
            f"{key}={label.value(slot)} has {in_domain[number]} matching pod(s) against {others[number]} "
            f"in the emptiest domain, and maxSkew is {spread.max_skew}"
        )

    own = int(_selector(attempt.pod, spread).matches(attempt.pod.labels))
    room = Room(
        spare.take(label.numbers), own, share, total=lambda crowd: crowd.matching(query) * counted.nodes
    )
    yield Check.of_room(room, REASON, detail, (Watched(query, POD_CHANGES),))


def scores(attempt: Attempt, feasible: Mask) -> Scores | None:
    cluster, pod = attempt.cluster, attempt.pod
    spreads = pod.shape.constraints.soft_spread
    keys = tuple(each.topology_key for each in spreads)
    if not pod.shape.spec.topology_spread_constraints:
        siblings = cluster.workloads.sibling_selector(pod)
        spreads = tuple(Spread(key, skew, siblings) for key, skew in _DEFAULT_SKEWS if siblings != EVERYTHING)
    if not spreads:
        return None
    scored = (feasible & _keyed(attempt, keys)).nonzero()[0]
    if not len(scored):
        return 0

    crowding = np.floor(
        reduce(np.add, [_crowding(attempt, spread, keys, scored) for spread in spreads]) + 0.5
    )
    least, most = crowding.min(), crowding.max()
    result = np.zeros(cluster.slots.size)
    result[scored] = np.floor(MAX_SCORE * (most + least - crowding) / most) if most else MAX_SCORE
    return result


def _crowding(attempt: Attempt, spread: Spread, keys: tuple[str, ...], scored: Vector) -> Reals:
    """On each of these slots. A node without the label adds nothing."""
    cluster = attempt.cluster
    label, counts = (
        cluster.nodes.label(spread.topology_key),
        cluster.placed.peers[_query(attempt.pod, spread)],
    )
    numbers = label.numbers[scored]
    if spread.topology_key == HOSTNAME_LABEL:
        crowding: Reals = counts[scored] * math.log(len(scored) + 2) + (spread.max_skew - 1)
        return crowding if numbers.all() else crowding * (numbers > 0)
    domains = np.count_nonzero(np.bincount(numbers))
    by_domain = label.domain_sums(counts * _counted(attempt, spread, keys).nodes).astype(np.float64)
    by_domain *= math.log(domains + 2)
    by_domain += spread.max_skew - 1
    by_domain[0] = 0
    return by_domain.take(numbers)


def labels_read(attempt: Attempt) -> Iterator[str]:
    for spread in attempt.pod.shape.constraints.hard_spread:
        yield from (*spread.selector.keys, *spread.match_label_keys)


def _selector(pod: PodRecord, spread: Spread) -> Selector:
    if not spread.match_label_keys:
        return spread.selector
    own = {key: pod.labels[key] for key in spread.match_label_keys if key in pod.labels}
    return spread.selector.both(Selector.equal_to(own))


def _query(pod: PodRecord, spread: Spread) -> PodQuery:
    selector = _selector(pod, spread)
    # Here, unlike anywhere else, an empty selector counts no pods.
    return PodQuery(
        NOTHING if selector == EVERYTHING else selector, frozenset([pod.namespace]), counts_terminating=False
    )


def _keyed(attempt: Attempt, keys: tuple[str, ...]) -> Mask:
    nodes = attempt.cluster.nodes

    def build() -> Mask:
        mask = nodes.present.copy()
        for key in keys:
            mask &= nodes.label(key).numbers > 0
        return mask

    return nodes.memo.get(("keyed", keys), build)


def _counted(attempt: Attempt, spread: Spread, keys: tuple[str, ...]) -> _Counted:
    nodes, shape = attempt.cluster.nodes, attempt.pod.shape
    label = nodes.label(spread.topology_key)

    def build() -> _Counted:
        mask = _keyed(attempt, keys)
        if spread.honours_affinity:
            mask = mask & selected_by(nodes, shape)
        if spread.honours_taints:
            mask = mask & ~tainted_against(nodes, shape)
        return _Counted(mask, np.unique(label.numbers[mask]))

    policies = (
        spread.honours_affinity and shape.selection_key,
        spread.honours_taints and shape.tolerations_key,
    )
    return nodes.memo.get(("counted", label, keys, policies), build)


FILTER = Filter(
    "PodTopologySpread",
    checks,
    POD_CHANGES | Change.NODE_LABELS | Change.NODE_TAINTS | Change.NODE_REMOVED,
    labels_read=labels_read,
)
SCORE = Score("PodTopologySpread", scores, 2)
