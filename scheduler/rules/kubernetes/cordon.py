"""A cordoned node takes only the pods that tolerate the cordon."""

from collections.abc import Iterator

from scheduler.cache.changes import Change
from scheduler.model.node import CORDON
from scheduler.rules.matching import untolerated
from scheduler.rules.rule import Attempt, Check, Filter

REASON = "node(s) were unschedulable"


def checks(attempt: Attempt) -> Iterator[Check]:
    nodes, shape = attempt.cluster.nodes, attempt.pod.shape
    if nodes.memo.get(
        ("cordoned", shape.tolerations_key),
        lambda: nodes.cordoned.any() and untolerated(shape, (CORDON,)),
    ):
        yield Check(nodes.cordoned, REASON, lambda _: "is cordoned")


FILTER = Filter("NodeUnschedulable", checks, Change.NODE_TAINTS, node_local=True)
