"""`requireCPUHardcap`: a CPU limit is worth nothing on a node that cannot enforce it."""

from collections.abc import Iterator

from scheduler.cache.changes import Change
from scheduler.model.quantity import CPU
from scheduler.rules.rule import Attempt, Check, Filter, Scope

REASON = "node(s) cannot enforce the pod's CPU limit"


def checks(attempt: Attempt) -> Iterator[Check]:
    cluster, pod = attempt.cluster, attempt.pod
    if cluster.policy.require_cpu_hardcap and CPU in pod.demand.capped and not pod.is_add_on:
        yield Check(
            cluster.nodes.lacks_hardcap, REASON, lambda _: "reports that CPU hardcapping is unsupported"
        )


FILTER = Filter("RequireCPUHardcap", checks, Change.NODE_STATUS, Scope.POLICY, node_local=True)
