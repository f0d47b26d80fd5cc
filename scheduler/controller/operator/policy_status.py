"""The status that a SchedulingPolicy should have."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from scheduler.controller.operator.observed import Observed, StatusPatch
from scheduler.model.meta import Body
from scheduler.model.policy import Policy, PolicyUsage
from scheduler.model.policy_document import PolicyError, parse_policy, parse_resource
from scheduler.model.quantity import to_quantity

_VERDICT = ("observedGeneration", "conditions", "acceptedSpec")


class _Accepted(NamedTuple):
    spec: Body
    policy: Policy


class PolicyStatus:
    def __init__(self, name: str, usage: Callable[[], PolicyUsage | None]) -> None:
        self._name = name
        self._usage = usage
        self._uid = ""
        self._generation = 0
        self._problem = ""
        # Remembered here too, since a good spec can be replaced by a bad one before any status is written.
        self._accepted: _Accepted | None = None

    def observe(self, target: Observed, body: Body) -> bool:
        if target.name != self._name:
            return False
        if body["metadata"]["uid"] != self._uid:
            self._uid, self._accepted = body["metadata"]["uid"], None
        self._generation = body["metadata"]["generation"]
        try:
            self._accepted, self._problem = _Accepted(body.get("spec") or {}, parse_resource(body)), ""
        except PolicyError as error:
            self._problem = str(error)
            if self._accepted is None and (spec := target.status.get("acceptedSpec")) is not None:
                with suppress(PolicyError):
                    self._accepted = _Accepted(spec, parse_policy({"spec": spec}))
        return True

    def forget(self, key: str) -> None:
        """A policy made again under the same name has another UID, which `observe` notices."""

    def change(self, target: Observed) -> StatusPatch | None:
        status = self._status(target)
        if status == target.status:
            return None
        return StatusPatch(target, status, all(status.get(key) == target.status.get(key) for key in _VERDICT))

    def _status(self, target: Observed) -> Body:
        usage = self._usage()
        conditions = [
            self._condition(target, "Accepted", not self._problem, *self._validity()),
            self._condition(target, "InForce", *self._force(overridden=usage is None)),
        ]
        status = {"observedGeneration": self._generation, "conditions": conditions}
        if self._accepted is None:
            return status
        figures = _figures(self._accepted.policy, usage) if usage else {}
        return {**status, "acceptedSpec": self._accepted.spec, **figures}

    def _validity(self) -> tuple[str, str]:
        return ("Invalid", self._problem) if self._problem else ("Valid", "The spec is valid.")

    def _force(self, *, overridden: bool) -> tuple[bool, str, str]:
        if overridden:
            return False, "Overridden", "The scheduler runs with --policy, and ignores this resource."
        if self._accepted is None:
            return False, "NoAcceptedSpec", "No spec has been accepted, so every pod waits."
        if self._problem:
            return True, "LastAcceptedSpec", "status.acceptedSpec applies until the spec is corrected."
        return True, "CurrentSpec", "The spec applies."

    def _condition(self, target: Observed, name: str, holds: bool, reason: str, message: str) -> Body:
        unchanged_since = (
            each.get("lastTransitionTime")
            for each in target.status.get("conditions", ())
            if (each["type"], each["status"]) == (name, str(holds))
        )
        return {
            "type": name,
            "status": str(holds),
            "reason": reason,
            "message": message,
            "observedGeneration": self._generation,
            "lastTransitionTime": next(unchanged_since, None) or target.seen_at,
        }


def _figures(policy: Policy, usage: PolicyUsage) -> Body:
    figures = {
        "nodePools": [
            {"name": pool.name, "nodes": int(usage.pool_nodes.get(pool.name, 0))}
            for pool in policy.node_pools
        ],
        "budgets": [
            {
                "name": budget.name,
                "used": _quantities(budget.requests, usage.budgets.get(budget.name, {})),
                "total": _quantities(budget.requests, budget.requests),
            }
            for budget in policy.budgets
        ],
        "clusterResources": [
            {"name": name, "used": int(usage.cluster_resources.get(name, 0)), "total": total}
            for name, total in sorted(policy.cluster_resources.items())
        ],
    }
    return {field: entries for field, entries in figures.items() if entries}


def _quantities(resources: Collection[str], amounts: Mapping[str, int]) -> dict[str, str]:
    return {resource: to_quantity(resource, int(amounts.get(resource, 0))) for resource in resources}
