"""A pod that needs a feature of the kubelet goes only to a node that declares it."""

from collections.abc import Iterator

from scheduler.cache.changes import Change
from scheduler.rules.rule import Attempt, Check, Filter

REASON = "node(s) didn't match Pod's required features"


def checks(attempt: Attempt) -> Iterator[Check]:
    needed = attempt.pod.shape.node_features
    if needed:
        refused = attempt.cluster.nodes.features.apply(needed.issubset) < 1
        yield Check(refused, REASON, lambda _: f"does not declare {', '.join(sorted(needed))}")


FILTER = Filter("NodeDeclaredFeatures", checks, Change.NODE_STATUS, node_local=True)
