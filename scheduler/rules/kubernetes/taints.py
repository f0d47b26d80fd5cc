"""Taints: the hard ones filter, and `PreferNoSchedule` scores."""

from collections.abc import Iterator

from scheduler.cache.changes import Change
from scheduler.cache.columns import Mask, Vector
from scheduler.model.node import Taint
from scheduler.rules.matching import blocking, tainted_against, untolerated
from scheduler.rules.rule import MAX_SCORE, Attempt, Check, Filter, Score, Scores, scaled_to_best

REASON = "node(s) had untolerated taint(s)"


def checks(attempt: Attempt) -> Iterator[Check]:
    nodes, shape = attempt.cluster.nodes, attempt.pod.shape

    def detail(slot: int) -> str:
        return "has taint " + ", ".join(map(str, blocking(shape, nodes.records[slot].taints)))

    if nodes.taints.distinct:
        yield Check(tainted_against(nodes, shape), REASON, detail)


def scores(attempt: Attempt, feasible: Mask) -> Scores:
    nodes, shape = attempt.cluster.nodes, attempt.pod.shape
    if not nodes.taints.distinct:
        return MAX_SCORE

    def soft(taints: tuple[Taint, ...]) -> int:
        return sum(each.effect == "PreferNoSchedule" for each in untolerated(shape, taints))

    def build() -> Vector | None:
        counts = nodes.taints.apply(soft)
        return counts if counts.any() else None

    counts = nodes.memo.get(("soft taints", shape.tolerations_key), build)
    return MAX_SCORE if counts is None else MAX_SCORE - scaled_to_best(counts, feasible)


FILTER = Filter("TaintToleration", checks, Change.NODE_TAINTS, node_local=True)
SCORE = Score("TaintToleration", scores, 3)
