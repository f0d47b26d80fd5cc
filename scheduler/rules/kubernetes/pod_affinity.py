"""Pod affinity and anti-affinity: the incoming pod's terms, and those of the pods already placed."""

from collections.abc import Iterator

import numpy as np

from scheduler.cache.changes import POD_CHANGES, Change
from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import CEILING, Mask, Vector
from scheduler.cache.peers import PodQuery
from scheduler.cache.presence import Crowd
from scheduler.model.constraints import PodTerm
from scheduler.model.record import PodRecord
from scheduler.model.selectors import EVERYTHING
from scheduler.rules.rule import MAX_SCORE, Attempt, Check, Filter, Room, Score, Scores, Watched

AFFINITY_REASON = "node(s) didn't match pod affinity rules"
ANTI_AFFINITY_REASON = "node(s) didn't match pod anti-affinity rules"
EXISTING_REASON = "node(s) didn't satisfy existing pods anti-affinity rules"


def checks(attempt: Attempt) -> Iterator[Check]:
    cluster, constraints = attempt.cluster, attempt.pod.shape.constraints
    if constraints.affinity:
        yield from _attracted(attempt, constraints.affinity, counts_expected=True)
    for term in constraints.anti_affinity:
        yield _repelled(cluster, term)
    yield from _repelled_by_others(attempt)
    # A node must pass with nominated and only counted pods, and then without: they may never come.
    if constraints.affinity and (cluster.holds or cluster.placed.only_counted.standings):
        yield from _attracted(attempt, constraints.affinity, counts_expected=False)


def _attracted(attempt: Attempt, terms: tuple[PodTerm, ...], *, counts_expected: bool) -> Iterator[Check]:
    cluster = attempt.cluster
    query = _query(cluster, *terms)
    counts = cluster.placed.peers[query]
    if not counts_expected and (counted := cluster.placed.only_counted).standings:
        counts = counts - counted.matching(query)
    keys = list(dict.fromkeys(term.topology_key for term in terms))
    labelled = [cluster.nodes.label(key).numbers > 0 for key in keys]
    # A pod that matches its own terms may start the group, on a node where all its peers (perhaps none) are.
    peers = counts * np.logical_or.reduce(labelled)
    may_start = (peers == peers.sum()) & query.matches(attempt.pod)

    def near(key: str, has_key: Mask) -> Check:
        spare = np.where(may_start, CEILING, cluster.nodes.label(key).shared(counts)) * has_key

        def share(other: PodRecord, slot: int) -> int:
            return -((other.placed or counts_expected) and bool(has_key[slot]) and query.matches(other))

        def total(crowd: Crowd) -> Vector:
            return -crowd.matching(query) * (has_key & (crowd.placed or counts_expected))

        detail = f"has no pod that it must be near in its {key}"
        return Check(
            spare < 1,
            AFFINITY_REASON,
            lambda _: detail,
            Room(spare, 1, share, total=total),
            watched=(Watched(query, POD_CHANGES),),
        )

    yield from map(near, keys, labelled)


def _repelled(cluster: Cluster, term: PodTerm) -> Check:
    query, label = _query(cluster, term), cluster.nodes.label(term.topology_key)
    near = label.shared(cluster.placed.peers[query])

    def share(other: PodRecord, slot: int) -> int:
        return query.matches(other) and label.value(slot) is not None

    def detail(slot: int) -> str:
        return f"has {near[slot]} pod(s) that it must avoid in its {term.topology_key}"

    room = Room(-near, 0, share, total=lambda crowd: crowd.matching(query) * (label.numbers > 0))
    return Check.of_room(room, ANTI_AFFINITY_REASON, detail, (Watched(query, Change.POD_LEFT),))


def _repelled_by_others(attempt: Attempt) -> Iterator[Check]:
    cluster, pod = attempt.cluster, attempt.pod
    namespace_labels = cluster.workloads.labels_of(pod.namespace)
    placed = cluster.placed.repelling.matching(pod, namespace_labels)
    held = cluster.holds.presence.repelling.matching(pod, namespace_labels) if cluster.holds else []
    if not (placed or held):
        return

    def share(other: PodRecord, slot: int) -> int:
        return sum(
            term.matches(pod.namespace, namespace_labels, pod.labels)
            and term.topology_key in cluster.nodes.records[slot].labels
            for term in other.shape.constraints.anti_affinity
        )

    def total(crowd: Crowd) -> Vector:
        terms = [each for each in (placed if crowd.placed else held) if each.standing in crowd.standings]
        by_key = crowd.presence.repelling.weights(terms).items()
        return sum(
            (counts * (cluster.nodes.label(key).numbers > 0) for key, counts in by_key),
            cluster.slots.zeros.values,
        )

    room = Room(-_over_domains(cluster, cluster.placed.repelling.weights(placed)), 0, share, total=total)
    carriers = tuple([Watched(each.term, Change.POD_LEFT) for each in (*placed, *held)])
    yield Check.of_room(
        room, EXISTING_REASON, lambda _: "is near a pod whose anti-affinity excludes this one", carriers
    )


def scores(attempt: Attempt, feasible: Mask) -> Scores | None:
    cluster, pod = attempt.cluster, attempt.pod
    terms, peers = cluster.placed.scoring, cluster.placed.peers
    by_key = terms.weights(terms.matching(pod, cluster.workloads.labels_of(pod.namespace)))
    for term, weight in pod.shape.constraints.preferred_pods:
        if (counts := peers[_query(cluster, term)]).any():
            by_key[term.topology_key] = counts * weight + by_key.get(term.topology_key, 0)
    if not by_key:
        return 0 if pod.shape.constraints.preferred_pods else None
    pull = _over_domains(cluster, by_key)
    among_feasible = pull[feasible.nonzero()[0]]
    least, most = among_feasible.min(), among_feasible.max()
    result: Scores = np.floor(MAX_SCORE * ((pull - least) / (most - least))) if most > least else 0
    return result


def labels_read(attempt: Attempt) -> Iterator[str]:
    cluster, pod = attempt.cluster, attempt.pod
    yield from cluster.placed.repelling.labels_read
    yield from cluster.holds.presence.repelling.labels_read
    # Its own anti-affinity tells it from its like once the first of them is placed.
    for terms in (pod.shape.constraints.affinity, pod.shape.constraints.anti_affinity):
        for term in terms:
            yield from term.selector.keys


def _query(cluster: Cluster, *terms: PodTerm) -> PodQuery:
    """The pods that match every one of the terms."""
    selector, namespaces = EVERYTHING, None
    for term in terms:
        selector = selector.both(term.selector)
        covered = cluster.workloads.namespaces_of(term)
        if covered is not None:
            namespaces = covered if namespaces is None else namespaces & covered
    return PodQuery(selector, namespaces)


def _over_domains(cluster: Cluster, by_key: dict[str, Vector]) -> Vector:
    total = np.zeros(cluster.slots.size, np.int64)
    for key, counts in by_key.items():
        total += cluster.nodes.label(key).shared(counts)
    return total


FILTER = Filter(
    "InterPodAffinity",
    checks,
    POD_CHANGES | Change.NODE_LABELS | Change.NODE_REMOVED | Change.NAMESPACES,
    labels_read=labels_read,
)
SCORE = Score("InterPodAffinity", scores, 2)
