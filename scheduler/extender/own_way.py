"""Keeps another scheduler's pod from standing in its own way, while it is judged."""

from collections.abc import Iterator
from contextlib import contextmanager

from scheduler.engine.engine import Engine
from scheduler.model.record import PodRecord


@contextmanager
def out_of_its_own_way(engine: Engine, pod: PodRecord) -> Iterator[None]:
    """A trial without what is left of the pod's failed bindings, and without its nomination."""
    cluster, known = engine.cluster, engine.cluster.as_cached(pod)
    with cluster.trial(without=engine.counts.stand_ins(pod.uid) + [known] * known.placed):
        if node := pod.nominated_to or known.nominated_to:
            cluster.release_hold(known)
            # Two preemptors of one priority must not wait for each other.
            has_shared_limits = cluster.policy.budgets or cluster.policy.cluster_resources
            there = cluster.holds.on.get(cluster.slots.index.get(node, -1), ())
            for holder in list(cluster.holds if has_shared_limits else there):
                if holder.priority == pod.priority and not engine.takes(holder):
                    cluster.release_hold(holder)
        yield
