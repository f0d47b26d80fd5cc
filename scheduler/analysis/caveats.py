"""Why an answer may differ from what the scheduler does. Each caveat stands beside the answer."""

from collections.abc import Sequence

from scheduler.engine.decisions import GATED
from scheduler.model.meta import Body
from scheduler.model.record import PodRecord

GIVEN_POLICY = "This uses the policy that was passed in, which may not be the scheduler's."
HIDDEN_POLICY = "This uses no policy, since the cluster's may not be read."
_PASS_IT = "pass the same file with --policy."


def no_policy(scheduler_name: str) -> str:
    return (
        f"This uses no policy, since the cluster has none named {scheduler_name}. If the scheduler "
        f"reads one from a file, {_PASS_IT}"
    )


def on_cluster_policy(resource: Body | None, scheduler_name: str) -> list[str]:
    """Empty if the scheduler has said that it follows this version of the resource."""
    if resource is None:
        return [no_policy(scheduler_name)]
    status = resource.get("status") or {}
    if any(each.get("reason") == "Overridden" for each in status.get("conditions", ())):
        return [f"This uses the cluster's policy, but the scheduler reads another from a file: {_PASS_IT}"]
    if status.get("observedGeneration") != resource["metadata"].get("generation"):
        return ["This uses the cluster's policy, whose latest version no scheduler has confirmed."]
    return []


def on_reported_waits(pods: Sequence[PodRecord]) -> list[str]:
    """For pods that the answer places."""
    waiting = [pod for pod in pods if pod.unscheduled and pod.unscheduled.reason != GATED]
    if not waiting:
        return []
    others = f" and {len(waiting) - 1:,} more of these pods" if waiting[1:] else ""
    return [
        f"But the scheduler last reported that it could not place {waiting[0].key}{others}. Unless "
        "something has changed since, it goes by a rule or a policy that is not known here."
    ]
