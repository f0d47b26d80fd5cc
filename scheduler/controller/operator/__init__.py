"""Keeps the status of the SchedulingPolicy, and of the PodGroups whose pods Loadline schedules.

kopf follows each kind on a thread of its own (`kopf_watch`). What the status should be is worked out
(`policy_status`, `group_status`) and written (`keeper`) on the caller's loop, where the scheduler's state
lives. So cancelling `run_operator` stops all writes at once. Scheduling does not depend on any of this.
"""

import asyncio
from typing import Protocol

from scheduler.controller.operator.group_status import GangCounts, GroupStatus
from scheduler.controller.operator.keeper import Keeper
from scheduler.controller.operator.policy_status import PolicyStatus
from scheduler.kube.client import ApiClient
from scheduler.kube.connection.credentials import Credentials
from scheduler.kube.resources import POD_GROUPS, SCHEDULING_POLICIES
from scheduler.model.policy import PolicyUsage


class StatusSource(Protocol):
    """Asked about once a second, on the loop that runs `run_operator`, while there is an object to keep."""

    def policy_usage(self) -> PolicyUsage | None:
        """Of the cluster's policy now in force. None means that `--policy` overrides it."""

    def gang_counts(self, key: str) -> GangCounts | None:
        """By "namespace/name". None unless this scheduler schedules the PodGroup's pods."""


async def run_operator(credentials: Credentials, scheduler_name: str, source: StatusSource) -> None:
    """Runs until cancelled. Only the leader may run it."""
    async with ApiClient(credentials) as api, asyncio.TaskGroup() as tasks:
        policy = PolicyStatus(scheduler_name, source.policy_usage)
        groups = GroupStatus(scheduler_name, source.gang_counts)
        tasks.create_task(Keeper(api, SCHEDULING_POLICIES, policy, scheduler_name).run())
        tasks.create_task(Keeper(api, POD_GROUPS, groups, scheduler_name).run())
